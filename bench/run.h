/* The kinds of timed run. Each is a run_*.c that drives any subject, and checks its work. */
#ifndef BENCH_RUN_H
#define BENCH_RUN_H

#include "subject.h"

/* One subject's part in a scenario. */
struct trial {
    const struct subject *subject;
    struct workload work;
    struct path directory; /* its own, and empty at first */
};

struct sample {
    double seconds;
    double cpu_seconds; /* where the run measures them */
    double p50_seconds; /* of a round trip, or of an append */
    double p99_seconds;
    double p999_seconds;
    double other_seconds; /* of a run that times two things */
    double memory_bytes;
    double wakeups;
    uint64_t records;
    uint64_t bytes;
};

/* Appends the workload to a new store, reads it back and deletes it. */
struct sample run_append(const struct trial *trial);

/* Three stores each get the whole workload: as replicas, or for any other subject as independent
 * stores that run at once. The sample counts each record once. */
struct sample run_replicas(const struct trial *trial);

/* Leaves the workload in a closed store, for the runs below. */
void fill_store(const struct trial *trial);

struct sample run_read(const struct trial *trial);
struct sample run_read_cold(const struct trial *trial);
struct sample run_send(const struct trial *trial);

/* The workload's threads each give a part of it, and each of its readers takes the whole. */
struct sample run_pubsub(const struct trial *trial);

/* Each record goes there and back before the next leaves. */
struct sample run_pingpong(const struct trial *trial);

/* Records leave at a fixed rate. Each is timed from when it should have left, until it is read. */
struct sample run_latency(const struct trial *trial);

/* Records are appended one by one while the workload is trimmed away, or compacted. */
struct sample run_deleting(const struct trial *trial);
struct sample run_compacting(const struct trial *trial);

/* Records are appended one by one, and timed while a checkpoint runs. */
struct sample run_checkpoint(const struct trial *trial);

/* The workload is enqueued, and its threads then work it off. */
struct sample run_queue(const struct trial *trial);

/* A process for each of the workload's threads appends its records one by one. */
struct sample run_senders(const struct trial *trial);

/* Another process enqueues jobs at a steady pace. Each is timed from before it is sent until it is
 * claimed. */
struct sample run_sender_to_claim(const struct trial *trial);

/* The workload goes into mqbroker, or comes out of its filled store. */
struct sample run_broker_produce(const struct trial *trial);
struct sample run_broker_fetch(const struct trial *trial);

/* Gives the memory of one waiting job, and the time of the claims beside them. */
struct sample run_waiting(const struct trial *trial);

/* These two take a filled store. They time an open after a close and one after a crash; and a seek
 * and a read, by offset and by time. */
struct sample run_open(const struct trial *trial);
struct sample run_seek(const struct trial *trial);

/* Gives the most memory that producing and consuming the workload add to a process. */
struct sample run_resident(const struct trial *trial);

/* Makes a partition for each record. Gives the memory of one, and the wake-ups in a second. */
struct sample run_idle(const struct trial *trial);

/* Compacts two records of each key, and gives the time and the most memory. */
struct sample run_keys(const struct trial *trial);

/* Sorts them, and gives their percentiles. */
static inline struct sample sample_of_waits(double *seconds, size_t count)
{
    sort_figures(seconds, count);
    return (struct sample){.p50_seconds = seconds[count / 2],
                           .p99_seconds = seconds[count * 99 / 100],
                           .p999_seconds = seconds[count * 999 / 1000],
                           .records = count};
}

/* Call it just before starting the clock. */
static inline void level_the_field(const struct trial *trial, uint64_t bytes_to_write)
{
    settle(trial->directory.text);
    /* A subject may hold a record twice, in its memory and in the page cache, with overhead. */
    touch_memory((3 * bytes_to_write) + (64 * MIB));
}

#endif
