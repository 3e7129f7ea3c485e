/* One thread reads a log, and compares every byte of every record. */
#include "run.h"

static void read_checked(const struct trial *trial, void *store)
{
    struct tally tally = tally_start(&trial->work, trial->subject->name);
    trial->subject->read(store, &tally);
    tally_finish(&tally);
}

struct sample run_read(const struct trial *trial)
{
    const struct workload *work = &trial->work;
    struct sample sample = {.records = work->records, .bytes = work->records * record_bytes(work)};
    void *store = trial->subject->open(trial->directory.text, work);
    /* Fills the page cache, and the page tables of the subjects that map their files. */
    read_checked(trial, store);
    level_the_field(trial, 0);

    const double started = seconds_on(CLOCK_MONOTONIC);
    read_checked(trial, store);
    sample.seconds = seconds_on(CLOCK_MONOTONIC) - started;
    trial->subject->close(store);
    return sample;
}

struct sample run_read_cold(const struct trial *trial)
{
    const struct workload *work = &trial->work;
    struct sample sample = {.records = work->records, .bytes = work->records * record_bytes(work)};
    void *store = trial->subject->open(trial->directory.text, work);
    drop_from_cache(trial->directory.text);
    level_the_field(trial, sample.bytes);

    const double started = seconds_on(CLOCK_MONOTONIC);
    read_checked(trial, store);
    sample.seconds = seconds_on(CLOCK_MONOTONIC) - started;
    trial->subject->close(store);
    return sample;
}
