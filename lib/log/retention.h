/* Removing records from a log's start. These need the engine lock, and release it meanwhile. */
#ifndef LMQ_LOG_RETENTION_H
#define LMQ_LOG_RETENTION_H

#include "log/log.h"

/* With the claim: removes what the log's retention has ended, asks for a roll if that frees more,
 * and says when to look again. `exactly` keeps to retention.bytes by the batch. */
int lmq_log_retain(struct lmq_log *log, bool exactly, struct libmq_error *err);

/* With the claim: moves the start up to `offset`, which is synced, and deletes the segments that
 * are wholly before it. */
int lmq_log_advance(struct lmq_log *log, int64_t offset, enum lmq_cause cause,
                    struct libmq_error *err);

/* For a repair, which is alone and has no lock: counts as removed the records that it gave up. */
int lmq_log_write_off(struct lmq_log *log, struct libmq_error *err);

/* ---- tidy.c: these are for a call, and wait for the claim, for syncs and for rolls ---- */

/* libmq_trim() and libmq_clean() for one log. */
int lmq_log_trim(struct lmq_log *log, int64_t offset, struct libmq_error *err);
int lmq_log_clean(struct lmq_log *log, struct libmq_error *err);

/* What the cleaner would do next, were the store not closing. */
void lmq_log_tidy(struct lmq_log *log);

#endif
