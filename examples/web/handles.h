/* The two handles through which the store is viewed. Neither takes the store's lock. Each is opened
 * when it is first needed, and is shared by all threads. */
#ifndef WEB_HANDLES_H
#define WEB_HANDLES_H

#include <libmq.h>
#include <pthread.h>
#include <sys/types.h>

enum handle_kind {
    HANDLE_HOST,  /* a sender: it asks the process that has the store open for writing */
    HANDLE_FILES, /* read-only */
    HANDLE_KINDS
};

struct handle {
    pthread_mutex_t lock;
    struct libmq_store *store; /* or NULL */
    ino_t directory;           /* the store's, when it was opened */
    unsigned users;
    int64_t used_ms;
};

struct handles {
    const char *path;
    struct handle of_kind[HANDLE_KINDS];
};

void handles_init(struct handles *handles, const char *path);
void handles_close(struct handles *handles);

/* After a success, give the handle back. */
int handles_take(struct handles *handles, enum handle_kind kind, struct libmq_store **store,
                 struct libmq_error *err);
void handles_give_back(struct handles *handles, enum handle_kind kind);

/* Closes the handles that have been idle for a while, or whose store was replaced. A read-only one
 * would otherwise keep the disk space of deleted segments. With `all`, it closes any that is not in
 * use. */
void handles_tidy(struct handles *handles, bool all);

#endif
