/* The first half of a pass of compaction: finding which records have a later one of their key.
 *
 * It maps the keys of what is new, in half the memory budget or less. If they do not fit, it starts
 * again with the keys of the whole log on disk (outdated.h). If there is no room for that either,
 * the pass ends where the map was full. */
#ifndef LMQ_CLEANER_LATEST_H
#define LMQ_CLEANER_LATEST_H

#include "cleaner/outdated.h"
#include "cleaner/private.h"

enum lmq_latest_stage {
    LMQ_LATEST_MAPPING,
    LMQ_LATEST_MAP_IS_FULL,
    LMQ_LATEST_SPOOLING,
    LMQ_LATEST_RESOLVING,
    LMQ_LATEST_SPOOL_FAILED,
    LMQ_LATEST_DONE
};

/* The caller sets the first four fields, and may read `offset` and `end`. */
struct lmq_latest {
    struct lmq_log *log;
    int64_t first;     /* of the records that may be removed */
    int64_t first_new; /* those before it are compacted already */
    int64_t end;       /* nothing is known of the records from here on. It may go down */
    int64_t offset;    /* of the next record to be added */

    enum lmq_latest_stage stage;
    bool has_tried_spool;
    uint64_t seed;
    size_t memory;   /* that is charged to the budget */
    int64_t scratch; /* that is charged to the caps */
    struct lmq_keymap map;
    struct lmq_outdated *outdated; /* NULL while the map is used */
};

/* End it even after a failure. A zeroed one may be ended too, if it has a log. */
LMQ_LOCKED int lmq_latest_begin(struct lmq_latest *latest, struct libmq_error *err);
LMQ_MAY_UNLOCK void lmq_latest_end(struct lmq_latest *latest);

/* Whether the caller should read on from `offset`, and add what it finds. */
bool lmq_latest_wants_records(const struct lmq_latest *latest);

/* Returns false if it wants no more records for now. It is called without the lock. */
bool lmq_latest_add(struct lmq_latest *latest, const struct libmq_message *message);

/* Takes a step while no records are wanted, until the stage is LMQ_LATEST_DONE. */
LMQ_MAY_UNLOCK int lmq_latest_step(struct lmq_latest *latest, struct libmq_error *err);

/* Returns 1 if a record with a key is outdated, and else 0. It is called without the lock. */
int lmq_latest_outdates(struct lmq_latest *latest, const struct libmq_message *message,
                        struct libmq_error *err);

#endif
