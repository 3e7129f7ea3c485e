#include "listener.h"

#include "../mqctl/arguments.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define USUAL_ADDRESS "127.0.0.1:8080"

static enum status resolve(const char *address, struct addrinfo **found)
{
    const char *colon = strrchr(address, ':');
    const int brackets = colon && colon > address && *address == '[' && colon[-1] == ']';
    const long length = colon ? colon - address - 2 * brackets : 0;
    char host[NI_MAXHOST];
    int64_t port;
    if (length <= 0 || length >= (long)sizeof host || !parse_number(colon + 1, &port) ||
        port > UINT16_MAX || (!brackets && memchr(address, ':', (size_t)length)))
        return MISUSE("--listen takes HOST:PORT, as in " USUAL_ADDRESS " or [::1]:0, not \"%s\"",
                      address);
    snprintf(host, sizeof host, "%.*s", (int)length, address + brackets);
    const int rc =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, found);
    return rc == 0 ? STATUS_OK : FAIL("cannot find %s: %s", host, gai_strerror(rc));
}

static bool is_loopback(const struct sockaddr *address)
{
    const struct sockaddr_in6 *six = (const void *)address;
    const struct sockaddr_in *four = (const void *)address;
    return address->sa_family == AF_INET6 ? IN6_IS_ADDR_LOOPBACK(&six->sin6_addr)
                                          : ntohl(four->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* Returns 0 or an errno. A socket for every address is named by loopback, which reaches it. */
static int listen_on(const struct addrinfo *address, struct listener *listener)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[64] = "";
    char port[NI_MAXSERV] = "";
    const int fd = listener->fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) != 0) {
        const int number = errno;
        close(fd);
        return number;
    }
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    const bool is_any = strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
    snprintf(listener->authority, sizeof listener->authority,
             address->ai_family == AF_INET6 && !is_any ? "[%s]:%.5s" : "%s:%.5s",
             is_any ? "localhost" : host, port);
    return 0;
}

enum status listener_open(const char *address, bool allows_remote, struct listener *listener)
{
    const char *chosen = address ? address : USUAL_ADDRESS;
    struct addrinfo *found;
    enum status status = resolve(chosen, &found);
    if (status != STATUS_OK)
        return status;
    int number = 0;
    if (!allows_remote && !is_loopback(found->ai_addr)) {
        status = MISUSE("%s is not loopback, and the token and the records would cross the network "
                        "unencrypted; if that is what you want, add --allow-remote",
                        chosen);
    } else if ((number = listen_on(found, listener)) == EADDRINUSE && !address) {
        ((struct sockaddr_in *)(void *)found->ai_addr)->sin_port = 0;
        number = listen_on(found, listener);
    }
    freeaddrinfo(found);
    if (number != 0)
        return FAIL("cannot listen on %s: %s", chosen, strerror(number));
    return status;
}
