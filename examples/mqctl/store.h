/* Opens and closes the store for a command. What recovery has to say goes to standard error. */
#ifndef MQCTL_STORE_H
#define MQCTL_STORE_H

#include "report.h"

enum status store_open(const char *path, enum libmq_open_mode mode, struct libmq_store **store);

/* The same, and gives the store a new cap unless `max_bytes` is 0. */
enum status store_open_capped(const char *path, enum libmq_open_mode mode, int64_t max_bytes,
                              struct libmq_store **store);

/* As store_open(), but leaves a failure to the caller to report. */
int store_try_open(const char *path, enum libmq_open_mode mode, struct libmq_store **store,
                   struct libmq_error *err);

/* Refuses a memory topic, whose records and commits no other process can reach. */
enum status store_require_on_disk(struct libmq_store *store, const char *topic);

/* Such as one whose directory is gone. It seems empty, and every read of it fails. */
static inline bool partition_is_lost(const struct libmq_partition_info *partition)
{
    return partition->problem && partition->segments == 0;
}

/* Says what to do about LIBMQ_ELOCKED. */
void store_explain_lock(void);

/* Takes the command's status so far, and returns its final one. `store` may be NULL. */
enum status store_close(struct libmq_store *store, enum status status);

#endif
