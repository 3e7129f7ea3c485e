/* Threads append equal shares of the workload. The clock runs from the first thread's start to the
 * last acknowledgement. */
#include "run.h"

#include <stdlib.h>

struct appender {
    const struct trial *trial;
    void *store;
    pthread_barrier_t *barrier;
    pthread_t thread;
    uint64_t first;
    uint64_t end;
    double started;
    double finished;
};

static void *append_share(void *argument)
{
    struct appender *self = argument;
    const struct subject *subject = self->trial->subject;
    const struct workload *work = &self->trial->work;
    const uint64_t step = work->records_per_ack ? work->records_per_ack : work->records;
    void *writer = subject->writer_open ? subject->writer_open(self->store) : self->store;

    pthread_barrier_wait(self->barrier);
    self->started = seconds_on(CLOCK_MONOTONIC);
    for (uint64_t next = self->first; next < self->end; next += step)
        subject->append(writer, next, next + step < self->end ? next + step : self->end);
    self->finished = seconds_on(CLOCK_MONOTONIC);
    /* So that one thread's tidying up is not on another's clock. */
    pthread_barrier_wait(self->barrier);

    if (subject->writer_close)
        subject->writer_close(writer);
    return NULL;
}

/* Returns the seconds that it took. */
static double append_all(const struct trial *trial, void *store)
{
    const struct workload *work = &trial->work;
    struct appender *appenders = allocate(work->threads, sizeof *appenders);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, work->threads);
    for (unsigned i = 0; i < work->threads; i++) {
        appenders[i] = (struct appender){
            .trial = trial,
            .store = store,
            .barrier = &barrier,
            .first = work->records * i / work->threads,
            .end = work->records * (i + 1) / work->threads,
        };
        appenders[i].thread = start_thread(append_share, &appenders[i]);
    }
    double started = 0;
    double finished = 0;
    for (unsigned i = 0; i < work->threads; i++) {
        pthread_join(appenders[i].thread, NULL);
        if (i == 0 || appenders[i].started < started)
            started = appenders[i].started;
        if (appenders[i].finished > finished)
            finished = appenders[i].finished;
    }
    pthread_barrier_destroy(&barrier);
    free(appenders);
    return finished - started;
}

struct sample run_append(const struct trial *trial)
{
    const struct subject *subject = trial->subject;
    const struct workload *work = &trial->work;
    struct sample sample = {.records = work->records, .bytes = work->records * record_bytes(work)};
    void *store = subject->open(trial->directory.text, work);
    level_the_field(trial, sample.bytes);
    sample.seconds = append_all(trial, store);

    struct tally tally = tally_start(work, subject->name);
    subject->read(store, &tally);
    tally_finish(&tally);
    subject->close(store);
    empty_directory(trial->directory.text);
    return sample;
}

void fill_store(const struct trial *trial)
{
    struct trial filling = *trial;
    if (trial->subject->written_by)
        filling.subject = trial->subject->written_by;
    void *store = filling.subject->open(trial->directory.text, &trial->work);
    append_all(&filling, store);
    filling.subject->close(store);
}
