/* A partition's producer table: what its batches so far say of their producers and transactions. */
#ifndef LMQ_FORMAT_PRODUCER_TABLE_H
#define LMQ_FORMAT_PRODUCER_TABLE_H

#include "base/list.h"
#include "format/partition.h"

/* As many as a Kafka client has in flight. */
#define LMQ_RECENT_BATCHES 5

struct lmq_recent_batch {
    int32_t sequence;
    int32_t count;
    int64_t offset;
};

struct lmq_range {
    int64_t first;
    int64_t end;
};

/* One producer, in one partition. */
struct lmq_producer_state {
    int64_t id;
    int16_t epoch;
    struct lmq_recent_batch recent[LMQ_RECENT_BATCHES]; /* of that epoch, oldest first */
    size_t recent_count;
    int64_t records;           /* ever, but for those of open and aborted transactions */
    int64_t open_records;      /* of its open transaction; 0 if it has none */
    struct lmq_range open;     /* from the first of those to the last */
    struct lmq_range *aborted; /* likewise, rising */
    size_t aborted_count;
    size_t aborted_capacity;

    /* These are not stored. */
    struct lmq_link open_link;
    int64_t idle_before; /* so many offsets before its open transaction have nothing committed */
    uint32_t pins;
    uint32_t queued; /* batches; the last of them had this epoch, and ends before this sequence */
    int16_t queued_epoch;
    int32_t queued_sequence;
    bool is_enlisted; /* a transaction has yet to write its marker */
};

struct lmq_producer_table {
    int64_t end;                        /* it has taken in every batch before this */
    int64_t transactions_end;           /* of the last transactional batch or marker */
    int64_t records_end;                /* up to there: of the last record, */
    int64_t committed_end;              /* and of the last that is plain or committed */
    struct lmq_producer_state **states; /* by id */
    size_t count;
    size_t capacity;

    /* These are not stored. */
    struct lmq_list open; /* producers, by the first offset of their transactions */
    size_t aborted_count;
    int64_t aborted_end;
    size_t purge_at; /* a count of producers */
    bool is_dirty;
    int64_t unsaved_bytes; /* of batches */
};

/* Accepts NULL. */
void lmq_producer_table_free(struct lmq_producer_table *producers);

/* The most that it takes to store. */
int64_t lmq_producer_table_size(const struct lmq_producer_table *producers);

int lmq_producer_table_encode(const struct lmq_identity *identity,
                              const struct lmq_producer_table *producers, struct lmq_buffer *out,
                              struct libmq_error *err);
int lmq_producer_table_decode(const uint8_t *data, size_t size, struct lmq_identity *identity,
                              struct lmq_producer_table **producers, struct libmq_error *err);

#endif
