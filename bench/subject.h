/* A subject is one way to store or pass records. To add one, write a subject_*.c, declare it here
 * and list it in scenarios.c. It needs only the calls that its scenarios make. */
#ifndef BENCH_SUBJECT_H
#define BENCH_SUBJECT_H

#include "input.h"

#include <libmq.h>

/* Of threads that pass records to each other. */
enum side {
    SIDE_NEAR,
    SIDE_FAR,
    SIDES
};

struct subject {
    const char *name;
    bool peer;           /* a product that libmq is compared with */
    const char *missing; /* why this build can't run it, or NULL */

    /* One thread does the work of all: each of its syncs covers what they would all wait for. */
    bool single_threaded;

    /* Opens the store in a directory, or makes one there. `work` outlives it. */
    void *(*open)(const char *directory, const struct workload *work);
    void (*close)(void *store);

    /* What one writing thread needs. Without these two, threads share the store itself. */
    void *(*writer_open)(void *store);
    void (*writer_close)(void *writer);

    /* A writer for another process than the one that has the store open. */
    void *(*join)(const char *directory, const struct workload *work);
    void (*leave)(void *writer);

    /* Stores the records [first, end), and returns once they would survive a power cut. */
    void (*append)(void *writer, uint64_t first, uint64_t end);

    /* Adds every stored record to the tally. */
    void (*read)(void *store, struct tally *tally);

    /* Stores the whole input, before any writer is opened. */
    void (*input_fill)(void *store);

    /* Readies a writer to read one partition of the input. It may be NULL. */
    void (*input_open)(void *writer, unsigned partition);

    /* Returns once the transaction would survive a power cut. A subject that lacks this call has
     * no input, and just appends the output. */
    void (*transact)(void *writer, const struct transaction *transaction);

    /* Sets the offset of each input partition that has a committed one. */
    void (*read_offsets)(void *store, uint64_t *offsets);

    /* Sends the whole log to a blocking socket, as Kafka record batches. */
    void (*send)(void *store, int socket);

    /* What a thread needs to give records to the other side, and to take that side's records. */
    void *(*end_open)(void *store, enum side side);
    void (*end_close)(void *end);

    /* Starts the records [first, stop) on their way to the other end. */
    void (*give)(void *end, uint64_t first, uint64_t stop);

    /* Waits for that many records, and adds them to the tally. */
    void (*take)(void *end, uint64_t count, struct tally *tally);

    /* Makes the store a job queue, before any job is appended. */
    void (*queue_open)(void *store);

    /* Claims and acks jobs one by one, until there is none, and adds them to the tally. An attempt
     * must survive a crash of the process before its job is looked at. An ack must survive a power
     * cut before the next claim if `waits`, and else by the return. */
    void (*work)(void *store, bool waits, struct tally *tally);

    /* The subject that writes the store which this one opens, if it does not do so itself. */
    const struct subject *written_by;
};

/* A file that will be overwritten is first filled with writes of this size. Larger ones would give
 * it larger units of page cache, which slow a small sync. */
#define FILL_BYTES (4 * KIB)

#define BENCH_TOPIC "bench"
#define BENCH_QUEUE "bench"

static inline void check_libmq(int rc, const struct libmq_error *err)
{
    if (rc != 0)
        die("libmq: %s", err->message);
}

/* The library's handle, given a store that subject_libmq has opened. */
struct libmq_store *subject_libmq_handle(void *store);

#define REPLICAS 3

/* Where each of the stores is that share a trial. The leader is the first. */
static inline struct path replica_directory(const char *directory, unsigned index)
{
    return path_of("%s/%u", directory, index);
}

extern const struct subject subject_libmq;
extern const struct subject subject_libmq_many;
extern const struct subject subject_libmq_plain;
extern const struct subject subject_libmq_memory;
extern const struct subject subject_libmq_spin;
extern const struct subject subject_libmq_durable;
extern const struct subject subject_libmq_idle;
extern const struct subject subject_libmq_txn;
extern const struct subject subject_libmq_replicas;
extern const struct subject subject_broker;
extern const struct subject subject_raw;
extern const struct subject subject_raw_group;
extern const struct subject subject_raw_sendfile;
extern const struct subject subject_overwrite;
extern const struct subject subject_lmdb;
extern const struct subject subject_rocksdb;
extern const struct subject subject_sqlite;
extern const struct subject subject_sqlite_jobs;
extern const struct subject subject_sqlite_shared;
extern const struct subject subject_zeromq;

#endif
