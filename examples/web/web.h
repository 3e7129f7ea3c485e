/* What the threads of mqctl web share.
 *
 *   main.c      the command line, and the sampling loop    server.c    HTTP, and the pages' files
 *   listener.c  the socket                                 guard.c     the token, Host and Origin
 *   handles.c   the handles that view the store            routes.c    the list of the API's calls
 *   snapshot.c  its metrics at one moment                  request.c   parameters and failures
 *   history.c   those of the last hour                     api/        a file for each kind of
 * thing
 *
 * Each connection has a thread. Lists and charts come from snapshots, so any number of open pages
 * cost the host no more than one. */
#ifndef WEB_WEB_H
#define WEB_WEB_H

#include "history.h"

#define MAX_TOKEN 128

struct web {
    bool is_read_only;
    bool allows_remote;
    char token[MAX_TOKEN + 1];
    struct handles handles;

    pthread_mutex_t change_lock; /* one change runs at a time */
    pthread_mutex_t sample_lock; /* and one sample */
    pthread_mutex_t lock;        /* guards the rest */
    struct snapshot *snapshot;
    struct history history;
};

/* Takes a new snapshot. Without the memory for that, the old one stays. */
void web_sample(struct web *web);

/* Returns the latest, for snapshot_drop(). */
struct snapshot *web_snapshot(struct web *web);

#endif
