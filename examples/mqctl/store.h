/* Opens and closes the store for a command. What recovery has to say goes to standard error. */
#ifndef MQCTL_STORE_H
#define MQCTL_STORE_H

#include "arguments.h"

/* A mode that writes gives a sender if another process has the store open for writing. */
enum status store_open(const char *path, enum libmq_open_mode mode, struct libmq_store **store);

/* The same for a mode that writes. It leaves a failure to the caller to report. */
int store_try_open(const char *path, enum libmq_open_mode mode, struct libmq_store **store,
                   struct libmq_error *err);

/* As store_open(), and gives the store a new cap unless `max_bytes` is 0. */
enum status store_open_capped(const char *path, enum libmq_open_mode mode, int64_t max_bytes,
                              struct libmq_store **store);

/* Opens the store to be described: through its owner if that is running, and otherwise read-only.
 * The second leaves a failure to the caller to report. */
enum status store_open_live(const char *path, struct libmq_store **store);
int store_try_open_live(const char *path, struct libmq_store **store, struct libmq_error *err);

/* Runs the command, and again if it was asking an owner that then went away. So a command that
 * opens the store live must print nothing until it has all its answers. */
enum status store_run(const struct arguments *arguments);

bool store_is_sender(const struct libmq_store *store);

/* If a sender's owner has gone, this process opens the store for writing in its place. This closes
 * that again, so that a command that goes on running does not keep the host from starting. */
enum status store_stop_standing_in(void);

/* Gives the owner a moment to move a sender's records to their topic, so that the next command
 * finds them there. */
void store_await_delivery(struct libmq_store *store, const char *topic);

/* Refuses a memory topic, whose records and commits no other process can reach. */
enum status store_require_on_disk(struct libmq_store *store, const char *topic);

/* Such as one whose directory is gone. It seems empty, and every read of it fails. */
static inline bool partition_is_lost(const struct libmq_partition_info *partition)
{
    return partition->problem && partition->segments == 0;
}

/* Takes the command's status so far, and returns its final one. `store` may be NULL. */
enum status store_close(struct libmq_store *store, enum status status);

#endif
