/* The cleaner removes records by retention, by compaction, and to make room. It works in short
 * background tasks, so that it delays no append. A store with nothing to remove does not wake.
 *
 * A follower moves a start only where its leader has, and compacts no further than its leader has.
 */
#ifndef LMQ_CLEANER_CLEANER_H
#define LMQ_CLEANER_CLEANER_H

#include "commit/commit.h"

struct lmq_cleaner;

/* How long after a failure cleaning is tried again. */
#define LMQ_CLEANER_RETRY_MS 5000

/* The store's callbacks. Each is called with the lock, and must not release it. */
struct lmq_cleaner_listener {
    /* Returns the offset before which no group needs this log's records. */
    int64_t (*committed)(struct lmq_cleaner_listener *listener, const struct lmq_log *log);
    /* Whether a record of the journal belongs to a deleted topic, group or queue. */
    bool (*is_obsolete)(struct lmq_cleaner_listener *listener, const struct libmq_message *message);
    /* Records are being dated or judged by the store's clock, so its reading should be stored. */
    void (*clock_used)(struct lmq_cleaner_listener *listener);
};

/* The cleaner serves every log that the committer makes. Returns NULL if there is no memory. */
struct lmq_cleaner *lmq_cleaner_new(struct lmq_committer *committer,
                                    const struct lmq_journal *journal,
                                    struct lmq_cleaner_listener *listener);
void lmq_cleaner_free(struct lmq_cleaner *cleaner);

/* Background cleaning runs between the start and the stop. */
LMQ_LOCKED void lmq_cleaner_start(struct lmq_cleaner *cleaner);
LMQ_MAY_UNLOCK void lmq_cleaner_stop(struct lmq_cleaner *cleaner);
LMQ_LOCKED bool lmq_cleaner_is_running(const struct lmq_cleaner *cleaner);

/* Schedules a check of the log, after this delay at the latest. */
LMQ_LOCKED void lmq_cleaner_schedule(struct lmq_log *log, int64_t delay_ms);

/* Schedules a check after a group has committed in the log. The check is at once if a cap is
 * near. */
LMQ_LOCKED void lmq_cleaner_note_commit(struct lmq_log *log);

/* No transaction and no hold needs the records before this offset, which may be INT64_MAX. */
LMQ_LOCKED int64_t lmq_log_cleanable_end(const struct lmq_log *log);

/* Whether a damaged journal may have lost a queue or group that needs this log's records. Until a
 * repair, records are then removed only by dropping the oldest. */
LMQ_LOCKED bool lmq_log_has_unknown_holds(const struct lmq_log *log);
int lmq_log_fail_unknown_holds(const struct lmq_log *log, struct libmq_error *err);

/* ---- Cleaning on the caller's thread ---- */

/* These do libmq_trim() and libmq_clean() for one log on disk. */
LMQ_MAY_UNLOCK int lmq_log_trim(struct lmq_log *log, int64_t offset, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_log_clean(struct lmq_log *log, struct libmq_error *err);

/* Does what the cleaner would have done next, for a store that is closing. */
LMQ_MAY_UNLOCK void lmq_log_clean_at_close(struct lmq_log *log);

/* Counts the records that a repair gave up as removed. */
LMQ_MAY_UNLOCK int lmq_log_count_lost_records(struct lmq_log *log, struct libmq_error *err);

/* Counts as removed the offsets that a log which was copied afresh has no record for. */
LMQ_MAY_UNLOCK int lmq_log_count_compacted(struct lmq_log *log, struct libmq_error *err);

/* Compacts the journal if the cleaner is far behind. Writers call this, so they can't outrun it. */
LMQ_MAY_UNLOCK void lmq_journal_keep_up(const struct lmq_journal *journal);

/* Says that a deletion has outdated about this many bytes of the journal. The journal's growth does
 * not show that, so it would otherwise keep them for long. */
LMQ_LOCKED void lmq_journal_note_outdated(const struct lmq_journal *journal, int64_t bytes);

/* Compacts the journal after a write was refused for lack of room. Returns whether anything has
 * changed, so that another try may succeed. */
LMQ_MAY_UNLOCK bool lmq_journal_make_room(const struct lmq_journal *journal);

/* Compacts the journal until it has room for this many bytes, or returns LIBMQ_EFULL. */
LMQ_MAY_UNLOCK int lmq_journal_await_room(const struct lmq_journal *journal, int64_t bytes,
                                          struct libmq_error *err);

#endif
