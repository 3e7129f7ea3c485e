#include "handles.h"

#include "../mqctl/moment.h"

#include <sys/stat.h>

#define IDLE_MS 30000
/* How long the host may take to begin a request. */
#define HOST_TIMEOUT_MS 2000

static ino_t inode_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

void handles_init(struct handles *handles, const char *path)
{
    *handles = (struct handles){.path = path};
    for (size_t i = 0; i < HANDLE_KINDS; i++)
        pthread_mutex_init(&handles->of_kind[i].lock, NULL);
}

void handles_close(struct handles *handles)
{
    handles_tidy(handles, true);
    for (size_t i = 0; i < HANDLE_KINDS; i++)
        pthread_mutex_destroy(&handles->of_kind[i].lock);
}

int handles_take(struct handles *handles, enum handle_kind kind, struct libmq_store **store,
                 struct libmq_error *err)
{
    struct handle *handle = &handles->of_kind[kind];
    const struct libmq_store_options options = {.size = sizeof options,
                                                .mode = kind == HANDLE_HOST ? LIBMQ_OPEN_SENDER
                                                                            : LIBMQ_OPEN_READ_ONLY,
                                                .request_timeout_ms = HOST_TIMEOUT_MS};
    int rc = 0;
    pthread_mutex_lock(&handle->lock);
    if (!handle->store) {
        handle->directory = inode_of(handles->path);
        rc = libmq_open(handles->path, &options, &handle->store, err);
    }
    handle->users += rc == 0;
    *store = handle->store;
    pthread_mutex_unlock(&handle->lock);
    return rc;
}

void handles_give_back(struct handles *handles, enum handle_kind kind)
{
    struct handle *handle = &handles->of_kind[kind];
    pthread_mutex_lock(&handle->lock);
    handle->users--;
    handle->used_ms = clock_ms(CLOCK_MONOTONIC);
    pthread_mutex_unlock(&handle->lock);
}

void handles_tidy(struct handles *handles, bool all)
{
    const ino_t directory = inode_of(handles->path);
    for (struct handle *each = handles->of_kind; each < handles->of_kind + HANDLE_KINDS; each++) {
        pthread_mutex_lock(&each->lock);
        if (each->users == 0 && (all || each->directory != directory ||
                                 clock_ms(CLOCK_MONOTONIC) - each->used_ms > IDLE_MS)) {
            libmq_close(each->store, NULL);
            each->store = NULL;
        }
        pthread_mutex_unlock(&each->lock);
    }
}
