/* One thread takes the records of a log, and compares every byte of every record. */
#include "run.h"

static void read_checked(const struct trial *trial, void *store)
{
    struct tally tally = tally_start(&trial->work, trial->subject->name);
    trial->subject->read(store, &tally);
    tally_finish(&tally);
}

/* It closes the store. `uncached_bytes` are what the page cache will have to take in. */
static struct sample time_read(const struct trial *trial, void *store, uint64_t uncached_bytes)
{
    const struct workload *work = &trial->work;
    struct sample sample = {.records = work->records, .bytes = work->records * record_bytes(work)};
    level_the_field(trial, uncached_bytes);

    const double started = seconds_on(CLOCK_MONOTONIC);
    read_checked(trial, store);
    sample.seconds = seconds_on(CLOCK_MONOTONIC) - started;
    trial->subject->close(store);
    return sample;
}

struct sample run_read(const struct trial *trial)
{
    void *store = trial->subject->open(trial->directory.text, &trial->work);
    /* Fills the page cache, and the page tables of the subjects that map their files. */
    read_checked(trial, store);
    return time_read(trial, store, 0);
}

struct sample run_read_cold(const struct trial *trial)
{
    void *store = trial->subject->open(trial->directory.text, &trial->work);
    drop_from_cache(trial->directory.text);
    return time_read(trial, store, trial->work.records * record_bytes(&trial->work));
}
