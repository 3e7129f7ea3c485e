/* The store's own log: an ordinary compacted one, in which a key's last record holds. Commits,
 * producers' names, transactions and queues share it, so one batch can change them all at once. */
#ifndef LMQ_LOG_JOURNAL_H
#define LMQ_LOG_JOURNAL_H

#include "log/append.h"
#include "log/read.h"

#define LMQ_JOURNAL_TOPIC "__journal"

/* What it means to lose some of its records. */
#define LMQ_JOURNAL_LOSS                                                                           \
    "groups and queues may get some records again, and queues, producers' names and unfinished "   \
    "transactions may be lost"

struct lmq_journal {
    struct lmq_log *log;
    int64_t replayed; /* these three are under the store's `admin` */
    int64_t purged_end;
    struct lmq_place place;

    /* These are the store's, and are called with the engine lock. The first returns 0, or a bare
     * LIBMQ_ECORRUPT, LIBMQ_EUNSUPPORTED or LIBMQ_ENOMEM. The second undoes all that it did. */
    int (*apply)(struct lmq_journal *journal, const struct libmq_message *message);
    void (*clear)(struct lmq_journal *journal);
};

/* These are called without the engine lock. `create` makes the log; otherwise it is replayed. */
int lmq_journal_open(struct lmq_journal *journal, struct lmq_engine *engine,
                     const struct lmq_id *store, bool create, struct libmq_error *err);
int lmq_journal_follow(struct lmq_journal *journal, struct libmq_error *err);
int lmq_journal_close(struct lmq_journal *journal, struct libmq_error *err);

/* While a queue churns through it, its segments are larger if the disk can spare that, since each
 * costs the same syncs to finish and to compact. */
void lmq_journal_set_churning(const struct lmq_journal *journal, bool churns);

/* One batch on its way into the journal. */
struct lmq_journal_write {
    struct lmq_lane lane;
    struct lmq_append append;
    bool is_lazy; /* it is done once written, and is synced later */
    void (*done)(struct lmq_journal_write *write, const struct libmq_error *failure);
};

/* Starts to write the pairs, whatever a cap says. If it fails, `done` is never called; and never
 * before it returns. */
int lmq_journal_begin(const struct lmq_journal *journal, struct lmq_journal_write *write,
                      const struct lmq_buffer *pairs, struct libmq_error *err);

/* The same, but it waits for the sync, releasing the lock meanwhile. `*end`, unless NULL, is the
 * offset after its last record. */
int lmq_journal_store(const struct lmq_journal *journal, const struct lmq_buffer *pairs,
                      int64_t *end, struct libmq_error *err);

/* After a write was refused for want of room: compacts, releasing the lock meanwhile. Returns
 * whether anything has changed, so that another try may succeed. */
bool lmq_journal_make_room(const struct lmq_journal *journal);

/* Does that until a cap has room for this many bytes, or returns LIBMQ_EFULL. */
int lmq_journal_await_room(const struct lmq_journal *journal, int64_t bytes,
                           struct libmq_error *err);

#endif
