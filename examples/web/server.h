/* HTTP, by libmicrohttpd. */
#ifndef WEB_SERVER_H
#define WEB_SERVER_H

#include "request.h"

/* A file of pages/, which embed.sh compiles in. The list ends with one that has no name. */
struct page_file {
    const char *name;
    const unsigned char *data;
    size_t size;
};

extern const struct page_file page_files[];

/* Takes over the listening socket. Returns NULL on failure. Stop it with MHD_stop_daemon(). */
struct MHD_Daemon *server_start(struct web *web, int fd);

#endif
