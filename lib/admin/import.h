/* An import reads its files twice: to check them and learn how each transaction ends, and then to
 * store. It has a producer of its own, and takes no lock itself.
 *
 *   import.c               the passes over the files
 *   import_transactions.c  which of a broker's batches count
 *   import_sink.c          packing records into new batches, for each partition
 */
#ifndef LMQ_ADMIN_IMPORT_H
#define LMQ_ADMIN_IMPORT_H

#include "base/locking.h"
#include "format/admit.h"
#include "format/codec.h"
#include "io/io.h"

/* This is libmq_import() with its files on any io. `records` must not be NULL. */
LMQ_UNLOCKED int lmq_import(struct lmq_io *io, struct libmq_store *store, const char *topic,
                            int32_t partition, const char *const *paths, size_t path_count,
                            int64_t *records, struct libmq_error *err);

/* ---- import_transactions.c ---- */

/* Where a batch is among the files. */
struct lmq_origin {
    size_t file;
    int64_t position;
};

struct lmq_open_transaction {
    int64_t producer_id;
    size_t number;
    struct lmq_origin origin;
};

/* A tracker follows the transactions in a broker's files. It numbers them as they begin, so a later
 * pass needs only a bit for each. */
struct lmq_txn_tracker {
    struct lmq_open_transaction *open; /* by producer id */
    size_t open_count;
    size_t open_capacity;
    size_t begun;
    struct lmq_buffer aborted;
};

/* Whether the batch has records that wait for a marker. */
bool lmq_txn_tracker_needs(const struct lmq_batch *batch);

/* Takes a producer's transactional batch, and says whether its marker is known to be an abort. */
int lmq_txn_tracker_add_batch(struct lmq_txn_tracker *tracker, int64_t producer_id,
                              struct lmq_origin origin, bool *aborted, struct libmq_error *err);

/* Takes the record of a control batch. */
int lmq_txn_tracker_add_marker(struct lmq_txn_tracker *tracker, int64_t producer_id,
                               const struct libmq_message *marker, struct libmq_error *err);

/* Returns the producer's open transaction, or NULL. */
const struct lmq_open_transaction *lmq_txn_tracker_find(const struct lmq_txn_tracker *tracker,
                                                        int64_t producer_id);

/* Returns the transaction that has been open for longest, or NULL. */
const struct lmq_open_transaction *lmq_txn_tracker_oldest(const struct lmq_txn_tracker *tracker);

void lmq_txn_tracker_free(struct lmq_txn_tracker *tracker);

/* ---- import_sink.c ---- */

struct lmq_sink_buffer {
    struct lmq_builder batch;
    enum lmq_codec codec;
};

struct lmq_sink {
    struct libmq_producer *producer;
    const char *topic;
    int32_t partition; /* or LIBMQ_ANY_PARTITION */
    int32_t partitions;
    enum libmq_partitioner partitioner;
    enum lmq_codec codec; /* the topic's */
    struct lmq_admission rules;
    size_t max_batch_bytes;

    struct lmq_sink_buffer *buffers; /* one for each partition */
    size_t buffer_bytes;
    int64_t accepted;
};

/* The sink must be closed even if this fails. */
LMQ_UNLOCKED int lmq_sink_open(struct lmq_sink *sink, struct libmq_store *store, const char *topic,
                               int32_t partition, struct libmq_error *err);

/* Takes a record that the rules admit, from a batch with `codec`. */
LMQ_UNLOCKED int lmq_sink_add(struct lmq_sink *sink, const struct libmq_message *message,
                              enum lmq_codec codec, struct libmq_error *err);

/* Sends the rest if `rc` is 0, waits, and counts what was stored. Returns the first failure. */
LMQ_UNLOCKED int lmq_sink_close(struct lmq_sink *sink, int rc, int64_t *stored,
                                struct libmq_error *err);

#endif
