#include "scenarios.h"

#define PEERS &subject_lmdb, &subject_rocksdb, &subject_sqlite
#define WRITERS &subject_libmq, &subject_libmq_plain, &subject_raw, PEERS

/* Nothing that waits for syncs can do much better than the syncs alone. */
#define OR_NEAR_OVERWRITE                                                                          \
    {                                                                                              \
        "overwrite", 0.8, .is_alternative = true                                                   \
    }

static const struct workload bulk = {
    .records = 4000000, .value_bytes = 100, .partitions = 1, .threads = 1};
static const struct workload bulk_1k = {
    .records = 1000000, .value_bytes = 1000, .partitions = 1, .threads = 1};
static const struct workload flushed = {.records = 4000000,
                                        .records_per_ack = 10000,
                                        .value_bytes = 100,
                                        .partitions = 1,
                                        .threads = 1};
static const struct workload flushed_4 = {.records = 4000000,
                                          .records_per_ack = 10000,
                                          .key_bytes = 8,
                                          .value_bytes = 100,
                                          .partitions = 4,
                                          .threads = 1};
static const struct workload keyed = {
    .records = 4000000, .key_bytes = 8, .value_bytes = 100, .partitions = 16, .threads = 1};
static const struct workload keyed_4 = {
    .records = 4000000, .key_bytes = 8, .value_bytes = 100, .partitions = 16, .threads = 4};
static const struct workload commits = {
    .records = 5000, .records_per_ack = 1, .value_bytes = 100, .partitions = 1, .threads = 1};
static const struct workload commits_64 = {
    .records = 25600, .records_per_ack = 1, .value_bytes = 100, .partitions = 1, .threads = 64};
static const struct workload spread_waits = {
    .records = 5000, .key_bytes = 8, .value_bytes = 100, .partitions = 1000, .threads = 1};
static const struct workload published = {
    .records = 2000000, .value_bytes = 100, .partitions = 1, .threads = 1};
static const struct workload to_many = {
    .records = 500000, .value_bytes = 100, .partitions = 1, .threads = 1, .readers = 16};
static const struct workload from_many = {
    .records = 2000000, .value_bytes = 100, .partitions = 1, .threads = 16};
static const struct workload trips = {
    .records = 10000, .value_bytes = 100, .partitions = 1, .threads = 1};
static const struct workload jobs = {
    .records = 400000, .value_bytes = 100, .partitions = 1, .threads = 8};
static const struct workload awaited_jobs = {
    .records = 40000, .records_per_ack = 1, .value_bytes = 100, .partitions = 1, .threads = 8};
static const struct workload from_processes = {
    .records = 24000, .records_per_ack = 1, .value_bytes = 100, .partitions = 1, .threads = 8};
static const struct workload from_one_process = {
    .records = 2000, .records_per_ack = 1, .value_bytes = 100, .partitions = 1, .threads = 1};
static const struct workload waiting_jobs = {.records = 100000, .value_bytes = 100};
static const struct workload more_waiting_jobs = {.records = 1000000, .value_bytes = 100};

static const struct workload paced = {
    .records = 20000, .value_bytes = 100, .partitions = 1, .threads = 1};
static const struct workload stored = {
    .records = 10000000, .value_bytes = 100, .partitions = 1, .threads = 1};
static const struct workload more_stored = {
    .records = 100000000, .value_bytes = 100, .partitions = 1, .threads = 1};
static const struct workload more_bulk_1k = {
    .records = 10000000, .value_bytes = 1000, .partitions = 1, .threads = 1};
static const struct workload partitions = {.records = 1000, .value_bytes = 100};
static const struct workload more_partitions = {.records = 10000, .value_bytes = 100};
static const struct workload keys = {.records = 1000000, .value_bytes = 100};
static const struct workload more_keys = {.records = 10000000, .value_bytes = 100};

/* Keyed records, for 1.5 s or until `most_records` are written, which is enough to fill a
 * write-ahead log of 32 MiB. `target` is against the best peer. The rest adds to the workload. */
#define SPREAD(row, text, target, most_records, ...)                                               \
    {                                                                                              \
        .name = (row), .family = "spread", .summary = (text),                                      \
        .work = &(const struct workload){.records = (most_records),                                \
                                         .max_seconds = 1.5,                                       \
                                         .key_bytes = 8,                                           \
                                         .value_bytes = 100,                                       \
                                         __VA_ARGS__},                                             \
        .run = run_append, .subjects = {&subject_libmq, &subject_overwrite, PEERS},                \
        .metrics = {&record_rate, &cores_used},                                                    \
        .targets = {{BEST_PEER, .ratio = (target)}, OR_NEAR_OVERWRITE},                            \
    }

/* In each of these, `count` is the number of partitions. */
#define SPREAD_COMMIT(count, target)                                                               \
    SPREAD("spread-commit-" #count, "64 threads each wait for each record", target, 1000000,       \
           .records_per_ack = 1, .partitions = (count), .threads = 64)
#define SPREAD_FLUSH(count, target)                                                                \
    SPREAD("spread-flush-" #count, "one thread flushes every 100 records", target, 1000000,        \
           .records_per_ack = 100, .partitions = (count), .threads = 1)
#define SPREAD_BULK(count, target)                                                                 \
    SPREAD("spread-bulk-" #count, "one thread flushes every 20,000 records", target, 2000000,      \
           .records_per_ack = 20000, .partitions = (count), .threads = 1)
#define SPREAD_TXN(count, thread_count, who, target)                                               \
    SPREAD("spread-txn-" #count, who ": read one, write three, commit with the offset", target,    \
           600000, .records_per_ack = 3, .partitions = (count), .threads = (thread_count),         \
           .has_input = true)

#define BROKER(row, text, count, ...)                                                              \
    {                                                                                              \
        .name = row "-" #count, .family = "broker", .summary = (text),                             \
        .work = &(const struct workload){.records = 4000000,                                       \
                                         .key_bytes = 8,                                           \
                                         .value_bytes = 100,                                       \
                                         .partitions = 64,                                         \
                                         .threads = 1,                                             \
                                         .connections = (count)},                                  \
        .subjects = {&subject_broker, &subject_libmq}, .metrics = {&record_rate},                  \
        .targets = {{"libmq", .ratio = 0.7, .ours = &subject_broker}}, __VA_ARGS__                 \
    }

/* In each of these, `count` is the number of connections. */
#define BROKER_PRODUCE(count)                                                                      \
    BROKER("broker-produce", "acknowledged, over 64 partitions; libmq appends the same", count,    \
           .run = run_broker_produce)
#define BROKER_FETCH(count)                                                                        \
    BROKER("broker-fetch", "cached, from 64 partitions; libmq reads the same", count,              \
           .prepare = fill_store, .run = run_broker_fetch)

#define REPLICATED(row, text, ...)                                                                 \
    {                                                                                              \
        .name = "replicas-" row, .family = "replicas",                                             \
        .summary = text "; libmq is three independent stores at once",                             \
        .work = &(const struct workload){.value_bytes = 100, .partitions = 1, __VA_ARGS__},        \
        .run = run_replicas, .subjects = {&subject_libmq_replicas, &subject_libmq},                \
        .metrics = {&record_rate},                                                                 \
        .targets = {{"libmq", .ratio = 0.8, .ours = &subject_libmq_replicas}},                     \
    }

const struct scenario scenarios[] = {
    {
        .name = "append",
        .summary = "one thread, one partition, synced at the end",
        .work = &bulk,
        .run = run_append,
        .subjects = {WRITERS, &subject_libmq_many},
        .metrics = {&record_rate},
        .targets = {{"raw", .ratio = 0.85},
                    {BEST_PEER, .ratio = 2},
                    {"raw", .ours = &subject_libmq_many}},
    },
    {
        .name = "append-1k",
        .summary = "as append, with larger records",
        .work = &bulk_1k,
        .run = run_append,
        .subjects = {WRITERS},
        .metrics = {&byte_rate},
        .targets = {{"raw", .ratio = 1}},
    },
    {
        .name = "append-flush",
        .summary = "one thread waits for a sync every 10,000 records",
        .work = &flushed,
        .run = run_append,
        .subjects = {WRITERS, &subject_overwrite},
        .metrics = {&record_rate},
        .targets = {{"raw", .ratio = 0.8}, OR_NEAR_OVERWRITE},
    },
    {
        .name = "append-keyed",
        .summary = "one thread, keyed over 16 partitions; the baseline is append",
        .work = &keyed,
        .baseline = &bulk,
        .run = run_append,
        .subjects = {WRITERS},
        .metrics = {&record_rate},
        .targets = {{BASELINE, .ratio = 0.6}},
    },
    {
        .name = "append-keyed-4",
        .family = "append-keyed",
        .summary = "4 threads, keyed over 16 partitions; the baseline is append",
        .work = &keyed_4,
        .baseline = &bulk,
        .run = run_append,
        .subjects = {WRITERS},
        .metrics = {&record_rate},
        .targets = {{BASELINE, .ratio = 0.6}},
    },
    {
        .name = "commit-1",
        .summary = "one thread waits for each record",
        .work = &commits,
        .run = run_append,
        .subjects = {WRITERS, &subject_overwrite},
        .metrics = {&record_rate},
        .targets = {{"overwrite", .ratio = 0.9}, {BEST_PEER, .ratio = 1}},
    },
    {
        .name = "commit-64",
        .summary = "64 threads each wait for each record; raw is a plain group commit",
        .work = &commits_64,
        .run = run_append,
        .subjects = {&subject_libmq, &subject_libmq_plain, &subject_raw_group, PEERS,
                     &subject_overwrite},
        .metrics = {&record_rate},
        .targets = {{BEST_PEER, .ratio = 3}, OR_NEAR_OVERWRITE},
    },
    {
        .name = "txn",
        .summary = "a transaction, or a plain flush, for every 10,000 records over 4 partitions",
        .work = &flushed_4,
        .run = run_append,
        .subjects = {&subject_libmq_txn, &subject_libmq},
        .metrics = {&record_rate},
        .targets = {{"libmq", 0.6, .ours = &subject_libmq_txn}},
    },
    SPREAD_COMMIT(1, 3),
    SPREAD_COMMIT(16, 3),
    SPREAD_COMMIT(256, 3),
    SPREAD_FLUSH(1, 2.5),
    SPREAD_FLUSH(16, 2.5),
    SPREAD_FLUSH(256, 2),
    SPREAD_BULK(1, 4),
    SPREAD_BULK(1000, 4),
    SPREAD_TXN(1, 1, "one thread", 1.3),
    SPREAD_TXN(16, 1, "one thread", 1.3),
    SPREAD_TXN(64, 64, "64 threads", 2.5),
    {
        .name = "spread-checkpoint",
        .family = "spread",
        .summary = "a waiting producer, during checkpoints of 1,000 partitions",
        .work = &spread_waits,
        .run = run_checkpoint,
        .subjects = {&subject_libmq, &subject_libmq_idle},
        .metrics = {&wait_p50, &wait_p99},
        .targets = {{"libmq-idle", 3, .metric = &wait_p99}},
    },
    {
        .name = "deleting",
        .summary = "one thread waits for each record while these are trimmed away",
        .work = &bulk,
        .run = run_deleting,
        .subjects = {&subject_libmq, &subject_libmq_idle},
        .metrics = {&wait_p50, &wait_p99},
        .targets = {{"libmq-idle", 2, .metric = &wait_p99}},
    },
    {
        .name = "compacting",
        .summary = "one thread waits for each record while these are compacted to half",
        .work = &bulk,
        .run = run_compacting,
        .subjects = {&subject_libmq, &subject_libmq_idle},
        .metrics = {&wait_p50, &wait_p99},
        .targets = {{"libmq-idle", 2, .metric = &wait_p99}},
    },
    {
        .name = "read",
        .summary = "the append log, cached; libmq and RocksDB verify checksums",
        .work = &bulk,
        .prepare = fill_store,
        .run = run_read,
        .subjects = {&subject_libmq, &subject_raw, PEERS},
        .metrics = {&record_rate},
        .targets = {{BEST_PEER, .ratio = 2}},
    },
    {
        .name = "read-cold",
        .summary = "the append log, dropped from the page cache",
        .work = &bulk,
        .prepare = fill_store,
        .run = run_read_cold,
        .subjects = {&subject_libmq, &subject_raw},
        .metrics = {&record_rate},
        .targets = {{"raw", .ratio = 0.85}},
    },
    {
        .name = "sendfile",
        .summary = "the append log to a loopback socket; raw is bare sendfile",
        .work = &bulk,
        .prepare = fill_store,
        .run = run_send,
        .subjects = {&subject_libmq, &subject_raw_sendfile},
        .metrics = {&byte_rate, &cpu_yield},
        .targets = {{"raw", .ratio = 0.95}},
    },
    {
        .name = "pubsub",
        .summary = "from one thread to another; only libmq-durable syncs",
        .work = &published,
        .run = run_pubsub,
        .subjects = {&subject_libmq_memory, &subject_libmq_durable, &subject_zeromq},
        .metrics = {&record_rate},
        .targets = {{"zeromq", 5, .ours = &subject_libmq_memory},
                    {"zeromq", .ours = &subject_libmq_durable}},
    },
    {
        .name = "fan-out",
        .summary = "from one thread to each of 16, in memory",
        .work = &to_many,
        .run = run_pubsub,
        .subjects = {&subject_libmq_memory, &subject_zeromq},
        .metrics = {&record_rate},
        .targets = {{"zeromq", 3, .ours = &subject_libmq_memory}},
    },
    {
        .name = "fan-in",
        .summary = "from 16 threads to one, in memory",
        .work = &from_many,
        .run = run_pubsub,
        .subjects = {&subject_libmq_memory, &subject_zeromq},
        .metrics = {&record_rate},
        .targets = {{"zeromq", 3, .ours = &subject_libmq_memory}},
    },
    {
        .name = "pingpong",
        .summary = "round trips between two threads, in memory",
        .work = &trips,
        .run = run_pingpong,
        .subjects = {&subject_libmq_memory, &subject_libmq_spin, &subject_zeromq},
        .metrics = {&wait_p50, &wait_p99},
        .targets = {{"zeromq", 1, &subject_libmq_memory, .metric = &wait_p99}},
    },
    {
        .name = "latency",
        .summary = "from append to read, at 10,000 a second; only libmq-durable syncs",
        .work = &paced,
        .run = run_latency,
        .subjects = {&subject_libmq_memory, &subject_libmq_spin, &subject_libmq_durable,
                     &subject_zeromq},
        .metrics = {&wait_p50, &wait_p99, &wait_p999},
    },
    {
        .name = "queue",
        .summary = "enqueued, then claimed and acked one by one by 8 workers; synced at the end",
        .work = &jobs,
        .run = run_queue,
        .subjects = {&subject_libmq, &subject_sqlite_jobs},
        .metrics = {&record_rate},
        .targets = {{BEST_PEER, .ratio = 10}},
    },
    {
        .name = "queue-wait",
        .summary = "as queue, but each worker waits for each ack",
        .work = &awaited_jobs,
        .run = run_queue,
        .subjects = {&subject_libmq, &subject_sqlite_jobs},
        .metrics = {&record_rate},
        .targets = {{BEST_PEER, .ratio = 4}},
    },
    BROKER_PRODUCE(1),
    BROKER_PRODUCE(100),
    BROKER_FETCH(1),
    BROKER_FETCH(100),
    REPLICATED("commit-1", "one thread waits for each record", .records = 5000,
               .records_per_ack = 1, .threads = 1),
    REPLICATED("commit-16", "16 threads each wait for each record", .records = 32000,
               .records_per_ack = 1, .threads = 16),
    REPLICATED("bulk", "one thread, synced at the end", .records = 4000000, .threads = 1),
    {
        .name = "senders",
        .summary = "8 other processes each wait for each record",
        .work = &from_processes,
        .run = run_senders,
        .subjects = {&subject_libmq, &subject_sqlite_shared},
        .metrics = {&record_rate},
        .targets = {{BEST_PEER, .ratio = 2}},
    },
    {
        .name = "sender-claim",
        .summary = "from before another process sends a job, until a worker has claimed it",
        .work = &from_one_process,
        .run = run_sender_to_claim,
        .subjects = {&subject_libmq},
        .metrics = {&wait_p50, &wait_p99},
        .targets = {{ABSOLUTE, 2000, .metric = &wait_p50}},
    },
    {
        .name = "waiting",
        .family = "growth",
        .summary = "claims and acks beside that many delayed jobs; the baseline has a tenth",
        .work = &more_waiting_jobs,
        .baseline = &waiting_jobs,
        .run = run_waiting,
        .subjects = {&subject_libmq},
        .metrics = {&time_each, &memory_each},
        .targets = {{BASELINE, 1.5, .metric = &time_each}, {ABSOLUTE, 8, .metric = &memory_each}},
    },
    {
        .name = "open",
        .family = "growth",
        .summary = "after a close, and after a crash; the baseline has a tenth",
        .work = &more_stored,
        .baseline = &stored,
        .prepare = fill_store,
        .run = run_open,
        .subjects = {&subject_libmq},
        .metrics = {&time_each, &after_crash},
        .targets = {{BASELINE, .ratio = 2}},
    },
    {
        .name = "seek",
        .family = "growth",
        .summary = "to a random offset or time, and a poll; the baseline has a tenth",
        .work = &more_stored,
        .baseline = &stored,
        .prepare = fill_store,
        .run = run_seek,
        .subjects = {&subject_libmq},
        .metrics = {&time_each, &by_time},
        .targets = {{BASELINE, .ratio = 2}},
    },
    {
        .name = "resident",
        .family = "growth",
        .summary = "one thread produces and one consumes; the baseline has a tenth",
        .work = &more_bulk_1k,
        .baseline = &bulk_1k,
        .run = run_resident,
        .subjects = {&subject_libmq},
        .metrics = {&memory_peak},
        .targets = {{ABSOLUTE, .ratio = 64 + 16}},
    },
    {
        .name = "idle",
        .family = "growth",
        .summary = "a partition for each, with 256 descriptors; the baseline has a tenth",
        .work = &more_partitions,
        .baseline = &partitions,
        .run = run_idle,
        .subjects = {&subject_libmq},
        .metrics = {&memory_each, &wakeup_rate},
        .targets = {{ABSOLUTE, 8192, .metric = &memory_each},
                    {ABSOLUTE, 0, .metric = &wakeup_rate}},
    },
    {
        .name = "keys",
        .family = "growth",
        .summary = "compaction of two records for each key; the baseline has a tenth",
        .work = &more_keys,
        .baseline = &keys,
        .run = run_keys,
        .subjects = {&subject_libmq},
        .metrics = {&time_each, &memory_peak},
        .targets = {{BASELINE, 1.5, .metric = &time_each}, {ABSOLUTE, 64, .metric = &memory_peak}},
    },
    {0},
};
