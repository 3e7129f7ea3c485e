/* The clock runs from the first job's append until the last ack would survive a power cut. */
#include "run.h"

#include <stdlib.h>

struct labourer {
    const struct trial *trial;
    void *store;
    pthread_t thread;
    struct tally tally;
};

static void *labour(void *argument)
{
    struct labourer *self = argument;
    self->trial->subject->work(self->store, self->trial->work.records_per_ack == 1, &self->tally);
    return NULL;
}

struct sample run_queue(const struct trial *trial)
{
    const struct subject *subject = trial->subject;
    const struct workload *work = &trial->work;
    struct sample sample = {.records = work->records, .bytes = work->records * record_bytes(work)};
    struct labourer *pool = allocate(work->threads, sizeof *pool);
    struct tally tally = tally_start(work, subject->name);
    void *store = subject->open(trial->directory.text, work);
    subject->queue_open(store);
    void *writer = subject->writer_open ? subject->writer_open(store) : store;
    level_the_field(trial, 3 * sample.bytes);

    const double began = seconds_on(CLOCK_MONOTONIC);
    subject->append(writer, 0, work->records);
    for (unsigned i = 0; i < work->threads; i++) {
        pool[i] = (struct labourer){.trial = trial, .store = store, .tally = tally};
        pool[i].thread = start_thread(labour, &pool[i]);
    }
    for (unsigned i = 0; i < work->threads; i++) {
        pthread_join(pool[i].thread, NULL);
        tally.count += pool[i].tally.count;
        tally.digest += pool[i].tally.digest;
    }
    sample.seconds = seconds_on(CLOCK_MONOTONIC) - began;

    tally_finish(&tally);
    if (subject->writer_close)
        subject->writer_close(writer);
    subject->close(store);
    free(pool);
    empty_directory(trial->directory.text);
    return sample;
}
