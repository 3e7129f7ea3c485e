/* What a log knows of its producers and transactions. A log whose batches have no producer id has
 * no ledger, and pays nothing.
 *
 *   ledger.c        taking in batches, and what readers may see
 *   sequence.c      telling a new batch from a retry or a gap
 *   ledger_file.c   saving it, and catching up from the segments
 *
 * The ledger takes in a batch when that is written. A marker is written only once its outcome is
 * final, so readers need not wait for its sync. */
#ifndef LMQ_LOG_LEDGER_H
#define LMQ_LOG_LEDGER_H

#include "format/batch.h"
#include "format/ledger.h"

#define LMQ_LEDGER_NAME "ledger"

/* Of producers with no name, a partition remembers at least this many of the latest. */
#define LMQ_KEPT_SOURCES 1024

struct lmq_append;
struct lmq_log;
struct lmq_segment;

/* A batch, as far as the ledger cares. */
struct lmq_posting {
    struct lmq_stamp stamp;
    struct lmq_range range;
    uint32_t size;
    bool commits; /* if it is a marker */
};

/* ---- ledger.c ---- */

/* Accepts a NULL ledger. */
struct lmq_source *lmq_source_find(const struct lmq_ledger *ledger, int64_t id);

/* Makes the source, and the ledger, if need be. NULL if there is no memory. Others may go. */
struct lmq_source *lmq_source_get(struct lmq_ledger **place, int64_t id);

/* Makes sure that the source's next abort needs no memory. */
bool lmq_source_reserve(struct lmq_source *source);

void lmq_ledger_post(struct lmq_ledger *ledger, struct lmq_source *source,
                     const struct lmq_posting *posting);

/* Notes offsets that could not be read, where any transactional batch then counts as aborted. False
 * if there is no memory. */
bool lmq_ledger_post_unseen(struct lmq_ledger **ledger, struct lmq_range range);

/* Ends the source's open transaction, if any. */
void lmq_source_conclude(struct lmq_ledger *ledger, struct lmq_source *source, bool commits);

/* Forgets the sources that are `unwanted`, unless a reader or a batch still needs them. */
typedef bool lmq_source_test(const void *context, const struct lmq_source *source);
void lmq_ledger_purge(struct lmq_ledger *ledger, lmq_source_test *unwanted, const void *context);

/* Forgets the aborted transactions of which the log has no record left. */
void lmq_ledger_prune(struct lmq_log *log);

/* The aborted transaction that this batch belongs to, or NULL. */
const struct lmq_range *lmq_log_aborted(const struct lmq_log *log, const struct lmq_batch *batch);

/* Records may be removed or rewritten only before this, as no unfinished transaction has any there.
 * It is INT64_MAX if there is no such transaction. */
int64_t lmq_log_removable_end(const struct lmq_log *log);

/* How far a reader may go. */
int64_t lmq_log_end(const struct lmq_log *log, enum libmq_isolation isolation);

/* That, less the markers and aborted records that come last. It may be before the start. */
int64_t lmq_log_records_end(const struct lmq_log *log, enum libmq_isolation isolation);

/* The offsets from `offset`, or from the start if that is later, up to there. */
int64_t lmq_log_backlog(const struct lmq_log *log, enum libmq_isolation isolation, int64_t offset);

/* ---- sequence.c ---- */

/* Ties an append to its producer until it is settled. False if there is no memory. */
bool lmq_append_attribute(struct lmq_append *append, int64_t producer_id);

/* The sequence that the source's next batch in this epoch must have. */
int32_t lmq_source_next_sequence(const struct lmq_source *source, int16_t epoch);

/* For an attributed batch that another has numbered: returns 0 if it comes next, and 1 if it is a
 * retry. Then it is settled with its first copy, or at once, and must not be queued. */
int lmq_append_check_sequence(struct lmq_append *append, struct libmq_error *err);

/* These follow an attributed append: it is queued; written at `offset`; settled. */
void lmq_append_note_queued(struct lmq_append *append);
void lmq_append_note_written(struct lmq_append *append, int64_t offset);
void lmq_append_note_settled(struct lmq_append *append, const struct libmq_error *failure);

/* ---- ledger_file.c: these are called without the lock ---- */

/* Gives NULL if there is no file. */
int lmq_ledger_read(const struct lmq_log *log, struct lmq_ledger **ledger, struct libmq_error *err);

/* With `files`: saves it if it has changed, and all that it has taken in is synced. Unless `now`,
 * also only if that shortens a recovery by enough. The caller syncs the directory if it must. */
int lmq_ledger_save(struct lmq_log *log, bool now, struct libmq_error *err);

struct lmq_catch_up {
    struct lmq_log *log;
    struct lmq_ledger **ledger;
    /* If `has_horizon`: stop before a decision that the journal had yet to hold at this length. */
    bool has_horizon;
    int64_t horizon;
    bool has_stopped;
    struct lmq_mark stop;
};

/* Takes in a segment's batches from `from` to the end of its summary, unless it has them already.
 * `next_base` is past that end if records are missing. */
int lmq_ledger_catch_up(struct lmq_catch_up *catch_up, struct lmq_segment *segment,
                        struct lmq_mark from, const struct lmq_summary *summary, int64_t next_base,
                        struct libmq_error *err);

#endif
