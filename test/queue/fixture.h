/* What the tests of queues share: a simulated machine with a topic "t", a queue "q" on it, a worker
 * and a producer. Jobs are words, as in txn/fixture.h. */
#ifndef TEST_QUEUE_FIXTURE_H
#define TEST_QUEUE_FIXTURE_H

#include "txn/fixture.h"

#define HOUR_MS INT64_C(3600000)
#define DAY_MS (24 * HOUR_MS)

extern struct sim sim;
extern struct libmq_store *store;
extern struct libmq_producer *producer;
extern struct libmq_worker *worker;

/* There is also a topic "dead". */
void fixture_open(const struct libmq_topic_options *topic, const struct libmq_queue_options *queue);
void fixture_close(void);

/* The library's own struct for "q". */
struct lmq_queue *the_queue(void);

/* The calendar's time. */
int64_t date(void);

enum stop {
    BY_CLOSE,
    BY_KILL,
    BY_POWER_CUT
};

/* Runs once for each way to stop, which RESTART() then takes, after a flush. */
#define RESTART_TEST(name) LOOP_TEST(name, 3)
#define RESTART() (OK(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR)), restart(_i))
void restart(int how);

/* Produces one word to any partition of "t", and waits for it. */
void send_with(const char *word, const struct libmq_record_options *options);
#define SEND(word, ...) send_with(word, RECORD_OPTIONS(__VA_ARGS__))

/* Claims a job, which must be ready and be this word. */
const struct libmq_job *claim_word(const char *word);
#define NOTHING_IS_READY()                                                                         \
    FAILS(LIBMQ_ETIMEDOUT, libmq_claim(worker, 0, &(const struct libmq_job *){NULL}, ERR))

/* These give the words, valid until the next call. The first claims and acks all that are ready. */
const char *work_off(const char *queue);
const char *peek_words(struct libmq_store *from, enum libmq_job_state state);

/* The same for numbered jobs of "q", which must come in order. Returns how many. */
uint64_t work_off_numbered(uint64_t first);

/* Produces jobs to partition 0 whose value and id are their number, and flushes. */
void send_numbered(uint64_t first, uint64_t count, const char *key);

#define FILTER(...)                                                                                \
    (&(struct libmq_job_filter){.size = sizeof(struct libmq_job_filter), __VA_ARGS__})

/* These return how many jobs of "q" were changed. */
int64_t control_job(const struct libmq_job_filter *filter, enum libmq_job_action action);
int64_t control_queue(enum libmq_queue_action action);

struct libmq_store *open_reader(void);

#define COUNTS(ready_jobs, leased_jobs, delayed_jobs, dead_jobs)                                   \
    ck_assert_str_eq(counts_of(store),                                                             \
                     #ready_jobs " " #leased_jobs " " #delayed_jobs " " #dead_jobs)
const char *counts_of(struct libmq_store *from);

/* What the log callback has heard since the store was last opened, a line for each message. */
const char *logged(void);

/* After all that can go has gone. */
int64_t records_in_journal(void);

/* The value of a header, or "absent". Valid until the next call. */
const char *header_of(const struct libmq_message *message, const char *name);

#endif
