/* Opening a log: which segments it has (layout.c), whether they are all there (load.c), and what
 * lies past the saved end (recover.c). Damage is reported as findings and is not an error. All of
 * it waits for the disk, and is called without the engine lock. */
#ifndef LMQ_LOG_LOAD_H
#define LMQ_LOG_LOAD_H

#include "log/log.h"
#include "log/scan.h"

int lmq_log_load(struct lmq_log *log, struct libmq_error *err);

/* Brings a read-only log up to what its writer has stored. */
int lmq_log_follow(struct lmq_log *log, struct libmq_error *err);

/* ---- layout.c ---- */

struct lmq_layout {
    enum lmq_problem problem;
    int64_t *bases;
    size_t count;
    size_t capacity;
    int64_t start;
    struct lmq_upkeep upkeep;
    int64_t aside_cost;
    uint64_t stamp;
    bool manifest_stale;
    bool has_end;
    bool end_is_whole;
    struct lmq_end end;
    bool has_leftovers; /* of a change that was cut off */
};

/* The caller frees layout->bases, even on failure. */
int lmq_layout_read(struct lmq_log *log, struct lmq_layout *layout, struct libmq_error *err);

/* Before a reader finds fault: LIBMQ_EAGAIN if the writer has changed the manifest meanwhile. */
int lmq_layout_check_current(const struct lmq_log *log, const struct lmq_layout *layout,
                             struct libmq_error *err);
void lmq_leftovers_remove(struct lmq_log *log);

/* ---- recover.c ---- */

enum lmq_verdict {
    LMQ_VERDICT_SOUND,
    LMQ_VERDICT_TORN_TAIL,
    LMQ_VERDICT_CORRUPT
};

/* What it means that the intact batches of a file of `size` bytes end at `valid`. */
enum lmq_verdict lmq_judge_tail(struct lmq_mark valid, int64_t size, int64_t vouched);

struct lmq_tail {
    struct lmq_summary summary; /* on entry the saved one; then what may be served */
    int64_t vouched;
    bool damaged;    /* appends must go to a new segment */
    int unrecovered; /* the errno that kept the tail from being made safe, or 0 */
};

/* Checks the last segment past its saved end, and unless read-only, cuts a torn tail. */
int lmq_tail_recover(struct lmq_log *log, struct lmq_segment *segment, struct lmq_tail *tail,
                     struct libmq_error *err);

/* Works out the summary of a finished segment whose seal is lost. */
int lmq_summary_rebuild(struct lmq_log *log, struct lmq_segment *segment, int64_t next_base,
                        struct libmq_error *err);

void lmq_report_lost(const struct lmq_log *log, int64_t base, struct lmq_mark from,
                     int64_t end_offset);

#endif
