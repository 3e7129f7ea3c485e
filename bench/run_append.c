/* Threads append equal shares of the workload, or as much as its time limit allows. The clock runs
 * from the first thread's start to the last acknowledgement. If the workload has an input, each
 * append is part of a transaction. */
#include "run.h"

#include <stdlib.h>

struct moment {
    double seconds;
    double cpu_seconds; /* of the whole process */
};

struct appender {
    const struct trial *trial;
    void *store;
    pthread_barrier_t *barrier;
    pthread_t thread;
    unsigned index;
    struct range share; /* the thread cuts it to what it had time to write */
    struct moment started;
    struct moment finished;
};

static struct moment now(void)
{
    return (struct moment){seconds_on(CLOCK_MONOTONIC), seconds_on(CLOCK_PROCESS_CPUTIME_ID)};
}

static bool uses_input(const struct trial *trial)
{
    return trial->work.has_input && trial->subject->transact;
}

static bool is_out_of_time(const struct appender *self)
{
    const double limit = self->trial->work.max_seconds;
    return limit > 0 && seconds_on(CLOCK_MONOTONIC) - self->started.seconds >= limit;
}

static void append_steps(struct appender *self, void *writer)
{
    const struct subject *subject = self->trial->subject;
    const struct workload *work = &self->trial->work;
    const uint64_t step = work->records_per_ack ? work->records_per_ack : work->records;
    struct range *share = &self->share;
    uint64_t offset = 0;
    for (uint64_t next = share->first; next < share->end; next += step) {
        const uint64_t end = next + step < share->end ? next + step : share->end;
        if (uses_input(self->trial))
            subject->transact(writer, &(struct transaction){self->index, offset++, {next, end}});
        else
            subject->append(writer, next, end);
        if (is_out_of_time(self))
            share->end = end;
    }
}

static void *append_share(void *argument)
{
    struct appender *self = argument;
    const struct subject *subject = self->trial->subject;
    void *writer = subject->writer_open ? subject->writer_open(self->store) : self->store;
    if (uses_input(self->trial) && subject->input_open)
        subject->input_open(writer, self->index);

    pthread_barrier_wait(self->barrier);
    self->started = now();
    append_steps(self, writer);
    self->finished = now();
    /* So that one thread's tidying up is not on another's clock. */
    pthread_barrier_wait(self->barrier);

    if (subject->writer_close)
        subject->writer_close(writer);
    return NULL;
}

static struct sample sample_of(const struct appender *appenders, unsigned count,
                               const struct workload *work)
{
    struct moment started = appenders[0].started;
    struct moment finished = appenders[0].finished;
    uint64_t records = 0;
    for (unsigned i = 0; i < count; i++) {
        if (appenders[i].started.seconds < started.seconds)
            started = appenders[i].started;
        if (appenders[i].finished.seconds > finished.seconds)
            finished = appenders[i].finished;
        records += appenders[i].share.end - appenders[i].share.first;
    }
    return (struct sample){.seconds = finished.seconds - started.seconds,
                           .cpu_seconds = finished.cpu_seconds - started.cpu_seconds,
                           .records = records,
                           .bytes = records * record_bytes(work)};
}

/* Each store gets the whole workload, from threads of its own. `written`, unless it is NULL, gets a
 * range for each thread. */
static struct sample append_all(const struct trial *trial, void *const *stores,
                                unsigned store_count, struct range *written)
{
    const struct workload *work = &trial->work;
    const unsigned count = store_count * work->threads;
    struct appender *appenders = allocate(count, sizeof *appenders);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, count);
    for (unsigned i = 0; i < count; i++) {
        const unsigned rank = i % work->threads;
        appenders[i] = (struct appender){
            .trial = trial,
            .store = stores[i / work->threads],
            .barrier = &barrier,
            .index = rank,
            .share = {work->records * rank / work->threads,
                      work->records * (rank + 1) / work->threads},
        };
        appenders[i].thread = start_thread(append_share, &appenders[i]);
    }
    for (unsigned i = 0; i < count; i++) {
        pthread_join(appenders[i].thread, NULL);
        if (written)
            written[i] = appenders[i].share;
    }
    const struct sample sample = sample_of(appenders, count, work);
    pthread_barrier_destroy(&barrier);
    free(appenders);
    return sample;
}

/* Ends the program unless each thread's committed offset counts its transactions. */
static void check_offsets(const struct trial *trial, void *store, const struct range *written)
{
    const struct workload *work = &trial->work;
    uint64_t *offsets = allocate(work->threads, sizeof *offsets);
    trial->subject->read_offsets(store, offsets);
    for (unsigned i = 0; i < work->threads; i++) {
        const uint64_t records = written[i].end - written[i].first;
        const uint64_t transactions = (records + work->records_per_ack - 1) / work->records_per_ack;
        if (offsets[i] != transactions)
            die("%s: input partition %u has offset %" PRIu64 " after %" PRIu64 " transactions",
                trial->subject->name, i, offsets[i], transactions);
    }
    free(offsets);
}

struct sample run_append(const struct trial *trial)
{
    const struct subject *subject = trial->subject;
    const struct workload *work = &trial->work;
    struct range *written = allocate(work->threads, sizeof *written);
    void *store = subject->open(trial->directory.text, work);
    if (uses_input(trial))
        subject->input_fill(store);
    level_the_field(trial, work->records * record_bytes(work));
    const struct sample sample = append_all(trial, &store, 1, written);

    struct tally tally = tally_start(work, subject->name);
    subject->read(store, &tally);
    tally_finish_ranges(&tally, written, work->threads);
    if (uses_input(trial))
        check_offsets(trial, store, written);
    subject->close(store);
    free(written);
    retire_directory(trial->directory.text);
    return sample;
}

static void check_and_close(const struct subject *subject, void *store, const struct workload *work)
{
    struct tally tally = tally_start(work, subject->name);
    subject->read(store, &tally);
    tally_finish(&tally);
    subject->close(store);
}

struct sample run_replicas(const struct trial *trial)
{
    const struct subject *subject = trial->subject;
    const struct workload *work = &trial->work;
    const char *directory = trial->directory.text;
    const bool replicates = subject == &subject_libmq_replicas;
    const unsigned count = replicates ? 1 : REPLICAS;
    void *stores[REPLICAS];
    for (unsigned i = 0; i < count; i++)
        stores[i] =
            subject->open(replicates ? directory : replica_directory(directory, i).text, work);
    level_the_field(trial, REPLICAS * work->records * record_bytes(work));
    struct sample sample = append_all(trial, stores, count, NULL);
    sample.records /= count;
    sample.bytes /= count;

    for (unsigned i = 0; i < count; i++)
        check_and_close(subject, stores[i], work);
    for (unsigned i = count; i < REPLICAS; i++)
        check_and_close(&subject_libmq,
                        subject_libmq.open(replica_directory(directory, i).text, work), work);
    empty_directory(directory);
    return sample;
}

void fill_store(const struct trial *trial)
{
    struct trial filling = *trial;
    if (trial->subject->written_by)
        filling.subject = trial->subject->written_by;
    void *store = filling.subject->open(trial->directory.text, &trial->work);
    append_all(&filling, &store, 1, NULL);
    filling.subject->close(store);
}
