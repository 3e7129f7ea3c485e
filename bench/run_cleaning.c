/* One thread waits for each record, while another has a large backlog removed from the same
 * partition. The idle subject has the same backlog, and leaves it alone. */
#include "run.h"

#include <stdatomic.h>
#include <stdlib.h>

#define MAX_APPENDS 1000000
#define IDLE_APPENDS 10000
/* Every other record has one of these keys, so compaction rewrites half of every segment. */
#define HOT_KEYS 1000

struct cleaning {
    struct libmq_store *store;
    const struct workload *work;
    bool compacts;
    atomic_bool done;
};

const struct subject subject_libmq_idle = {.name = "libmq-idle"};

static void append(struct libmq_producer *producer, const struct workload *work, uint64_t number,
                   bool waits)
{
    const uint64_t key = number % 2 ? number : number % (2 * HOT_KEYS);
    const struct libmq_record record = {
        .key = {&key, sizeof key},
        .value = {record_at(work, number < work->records ? number : 0), work->value_bytes}};
    struct libmq_error err;
    check_libmq(
        waits ? libmq_produce_wait(producer, BENCH_TOPIC, 0, &record, LIBMQ_FOREVER, NULL, &err)
              : libmq_produce(producer, BENCH_TOPIC, 0, &record, &err),
        &err);
}

static void *clean(void *argument)
{
    struct cleaning *cleaning = argument;
    const struct libmq_topic_options compacted = {.size = sizeof compacted,
                                                  .cleanup = LIBMQ_CLEANUP_COMPACT};
    struct libmq_store *store = cleaning->store;
    struct libmq_error err;
    if (cleaning->compacts) {
        check_libmq(libmq_topic_alter(store, BENCH_TOPIC, &compacted, &err), &err);
        check_libmq(libmq_clean(store, BENCH_TOPIC, &err), &err);
    } else {
        check_libmq(libmq_trim(store, BENCH_TOPIC, 0, (int64_t)cleaning->work->records, &err),
                    &err);
    }
    cleaning->done = true;
    return NULL;
}

/* Ends the program unless the backlog has gone as it should have, and no later record with it. */
static void check_what_is_left(const struct cleaning *cleaning, uint64_t appended)
{
    const uint64_t backlog = cleaning->work->records;
    const uint64_t least = cleaning->compacts ? (backlog + appended) / 2 : appended;
    const uint64_t most = cleaning->compacts ? backlog / 2 + HOT_KEYS + appended : appended;
    struct libmq_partition_info *info;
    struct libmq_error err;
    check_libmq(libmq_partition_describe(cleaning->store, BENCH_TOPIC, 0, &info, &err), &err);
    if ((uint64_t)info->records < least || (uint64_t)info->records > most)
        die("libmq: %" PRId64 " records are left", info->records);
    libmq_free(info);
}

static struct sample run_cleaning(const struct trial *trial, bool compacts)
{
    const struct workload *work = &trial->work;
    const bool is_idle = trial->subject == &subject_libmq_idle;
    struct cleaning cleaning = {.work = work, .compacts = compacts};
    struct libmq_producer *producer;
    struct libmq_error err;
    check_libmq(libmq_open(trial->directory.text, NULL, &cleaning.store, &err), &err);
    check_libmq(libmq_topic_create(cleaning.store, BENCH_TOPIC, NULL, &err), &err);
    check_libmq(libmq_producer_open(cleaning.store, NULL, &producer, &err), &err);
    for (uint64_t number = 0; number < work->records; number++)
        append(producer, work, number, false);
    check_libmq(libmq_flush(producer, LIBMQ_FOREVER, &err), &err);
    level_the_field(trial, work->records * record_bytes(work) / 4);

    double *waits = allocate(MAX_APPENDS, sizeof *waits);
    const pthread_t cleaner = is_idle ? pthread_self() : start_thread(clean, &cleaning);
    size_t count = 0;
    do {
        const double began = seconds_on(CLOCK_MONOTONIC);
        append(producer, work, work->records + count, true);
        waits[count++] = seconds_on(CLOCK_MONOTONIC) - began;
    } while (is_idle ? count < IDLE_APPENDS : !cleaning.done && count < MAX_APPENDS);
    if (!is_idle) {
        pthread_join(cleaner, NULL);
        check_what_is_left(&cleaning, count);
    }

    const struct sample sample = sample_of_waits(waits, count);
    free(waits);
    check_libmq(libmq_producer_close(producer, &err), &err);
    check_libmq(libmq_close(cleaning.store, &err), &err);
    empty_directory(trial->directory.text);
    return sample;
}

struct sample run_deleting(const struct trial *trial)
{
    return run_cleaning(trial, false);
}

struct sample run_compacting(const struct trial *trial)
{
    return run_cleaning(trial, true);
}
