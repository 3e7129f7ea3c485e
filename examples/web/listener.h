/* The socket that the server listens on. */
#ifndef WEB_LISTENER_H
#define WEB_LISTENER_H

#include "../mqctl/report.h"

struct listener {
    int fd;
    char authority[96]; /* HOST:PORT, for the address that a browser is to open */
};

/* `address` is HOST:PORT, or NULL for the usual port of loopback, or a free one if that is taken.
 */
enum status listener_open(const char *address, bool allows_remote, struct listener *listener);

#endif
