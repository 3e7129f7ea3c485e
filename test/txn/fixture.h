/* What the tests of producers' names and transactions share. Records are given and read back as
 * words with spaces between; a word with "=" has a key before that. */
#ifndef TEST_TXN_FIXTURE_H
#define TEST_TXN_FIXTURE_H

#include "format/batch.h"
#include "sim/scene.h"
#include "support/fixture.h"

struct libmq_producer *open_named(struct libmq_store *store, const char *name);

/* Produces to partition 0, and flushes. */
void put(struct libmq_producer *producer, const char *topic, const char *words);

/* These begin a transaction that puts the words to "t". The first leaves it open. */
void begin_with(struct libmq_producer *producer, const char *words);
void commit_words(struct libmq_producer *producer, const char *words);
void abort_words(struct libmq_producer *producer, const char *words);

/* What the consumer can poll now. Valid until the next call. */
const char *poll_words(struct libmq_consumer *consumer);

/* Asserts that a consumer, and a reader of slices, get just these from partition 0. */
#define HOLDS(store, topic, words)                                                                 \
    do {                                                                                           \
        ck_assert_str_eq(read_words(store, topic, LIBMQ_READ_COMMITTED), words);                   \
        ck_assert_str_eq(slice_words(store, topic, LIBMQ_READ_COMMITTED), words);                  \
    } while (0)
const char *read_words(struct libmq_store *store, const char *topic,
                       enum libmq_isolation isolation);
const char *slice_words(struct libmq_store *store, const char *topic,
                        enum libmq_isolation isolation);

/* Feeds the reader all of a slice, and closes that. Returns the offset to ask for next. */
int64_t feed_slice(struct libmq_reader *reader, struct libmq_slice *slice);

/* Gives t-0 the words as a remote client's batch, and does not wait. */
int send_batch(struct libmq_producer *producer, struct lmq_stamp stamp, const char *words);

/* The same with a producer of its own. Returns the batch's offset, or why it failed. */
int64_t offer(struct libmq_store *store, struct lmq_stamp stamp, const char *words);
#define STAMP(id, epoch, sequence) ((struct lmq_stamp){id, sequence, epoch, 0})

/* How many transactions are listed in this state; in any for 0. */
size_t count_transactions(struct libmq_store *store, enum libmq_transaction_state state);

#endif
