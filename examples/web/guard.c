#include "guard.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define RANDOM_BYTES 16
#define MIN_TOKEN 16
#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
#define BLANKS " \t\r\n"
#define BOM "\xef\xbb\xbf"
#define BEARER "Bearer "

/* ---- Choosing the token ---- */

static enum status read_token(const char *path, char token[MAX_TOKEN + 1])
{
    char text[4 * MAX_TOKEN] = "";
    FILE *file = fopen(path, "re");
    const size_t size = file ? fread(text, 1, sizeof text - 1, file) : 0;
    const int number = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (number != 0)
        return FAIL("cannot read %s: %s", path, strerror(number));
    const char *start = text + (strncmp(text, BOM, strlen(BOM)) == 0 ? strlen(BOM) : 0);
    start += strspn(start, BLANKS);
    const size_t length = strspn(start, TOKEN_CHARACTERS);
    if (length < MIN_TOKEN || length > MAX_TOKEN ||
        start + length + strspn(start + length, BLANKS) != text + size)
        return FAIL(
            "%s must hold just a token, in ASCII: %d to %d letters, digits, \"-\" or \"_\"; "
            "remove it to have one made",
            path, MIN_TOKEN, MAX_TOKEN);
    snprintf(token, MAX_TOKEN + 1, "%.*s", (int)length, start);
    return STATUS_OK;
}

enum status guard_choose_token(const char *path, char token[MAX_TOKEN + 1])
{
    unsigned char bytes[RANDOM_BYTES];
    if (getentropy(bytes, sizeof bytes) != 0)
        return FAIL("cannot make a token: %s", strerror(errno));
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(token + 2 * i, 3, "%02x", bytes[i]);
    if (!path)
        return STATUS_OK;
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return read_token(path, token);
    const bool is_saved = fd >= 0 && dprintf(fd, "%s\n", token) > 0 && fsync(fd) == 0;
    const enum status status =
        is_saved ? STATUS_OK : FAIL("cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return status;
}

/* ---- Checking a request ---- */

static const char *header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

/* The time that this takes says nothing of where the two differ. */
static bool is_token(const char *text, size_t length, const char *token)
{
    if (length != strlen(token))
        return false;
    volatile unsigned char difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(text[i] ^ token[i]);
    return difference == 0;
}

/* The port may be any, as through a tunnel. */
static bool names_loopback(const char *host)
{
    char name[64];
    struct in_addr address;
    const size_t length = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    snprintf(name, sizeof name, "%.*s", (int)length, host);
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "[::1]") == 0 ||
           (inet_pton(AF_INET, name, &address) == 1 &&
            ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

static bool is_own_origin(const char *origin, const char *host)
{
    const char *rest = strstr(origin, "://");
    return rest && strcasecmp(rest + strlen("://"), host) == 0;
}

/* The token is in the path and not in a cookie, since a cookie goes to every port of a host. */
const char *guard_admit(struct request *request, const char *path)
{
    const char *token = request->web->token;
    const char *host = header(request, MHD_HTTP_HEADER_HOST);
    const char *origin = header(request, MHD_HTTP_HEADER_ORIGIN);
    const char *authorization = header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    const size_t length = *path == '/' ? strcspn(path + 1, "/") : 0;
    if (!host || !(request->web->allows_remote || names_loopback(host)))
        refuse_as(request, MHD_HTTP_FORBIDDEN,
                  "the Host header must name loopback, unless mqctl web has --allow-remote");
    else if (origin && !is_own_origin(origin, host))
        refuse_as(request, MHD_HTTP_FORBIDDEN, "a page from another origin may not call this one");
    else if (is_token(path + 1, length, token))
        return path + 1 + length;
    else if (authorization && strncasecmp(authorization, BEARER, strlen(BEARER)) == 0 &&
             is_token(authorization + strlen(BEARER), strlen(authorization + strlen(BEARER)),
                      token))
        return path;
    else
        refuse_as(request, MHD_HTTP_UNAUTHORIZED,
                  "the token is missing or wrong; open the address that mqctl web printed");
    return NULL;
}
