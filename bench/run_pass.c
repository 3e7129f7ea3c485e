/* Records pass between threads, and each that takes a record checks it.
 *
 * If there are only two, each keeps to a CPU of its own. Waking a thread on another core costs many
 * times what it does on the same one, so a scheduler left to choose would decide the result. */
#include "run.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>

#define RECORDS_PER_SECOND 10000

struct party {
    const struct trial *trial;
    void *link;
    pthread_barrier_t *barrier;
    void (*play)(struct party *self, void *end, struct tally *tally);
    enum side side;
    unsigned rank; /* among the threads of its side */
    pthread_t thread;
    double started;
    double finished;
    double *trip_seconds; /* for each record; or when it is due, or arrived */
};

static unsigned threads_on(const struct workload *work, enum side side)
{
    return side == SIDE_NEAR ? work->threads : work->readers ? work->readers : 1;
}

static unsigned thread_count(const struct workload *work)
{
    return threads_on(work, SIDE_NEAR) + threads_on(work, SIDE_FAR);
}

static void *take_part(void *argument)
{
    struct party *self = argument;
    if (thread_count(&self->trial->work) == SIDES)
        keep_to_cpu(self->side);
    const struct subject *subject = self->trial->subject;
    struct tally tally = tally_start(&self->trial->work, subject->name);
    void *end = subject->end_open(self->link, self->side);

    pthread_barrier_wait(self->barrier);
    self->started = seconds_on(CLOCK_MONOTONIC);
    self->play(self, end, &tally);
    self->finished = seconds_on(CLOCK_MONOTONIC);
    /* So that one thread's tidying up is not on the other's clock. */
    pthread_barrier_wait(self->barrier);

    subject->end_close(end);
    return NULL;
}

/* The clock runs from the near side's first start until all have finished. */
static struct sample meet(const struct trial *trial, struct party near, struct party far)
{
    const struct workload *work = &trial->work;
    struct sample sample = {.records = work->records, .bytes = work->records * record_bytes(work)};
    const unsigned count = thread_count(work);
    struct party *parties = allocate(count, sizeof *parties);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, count);
    near.trial = far.trial = trial;
    near.barrier = far.barrier = &barrier;
    near.link = far.link = trial->subject->open(trial->directory.text, work);
    near.side = SIDE_NEAR;
    far.side = SIDE_FAR;
    level_the_field(trial, sample.bytes);

    for (unsigned i = count; i-- > 0;) {
        parties[i] = i < work->threads ? near : far;
        parties[i].rank = i < work->threads ? i : i - work->threads;
        parties[i].thread = start_thread(take_part, &parties[i]);
    }
    double started = INFINITY;
    double finished = 0;
    for (unsigned i = 0; i < count; i++) {
        pthread_join(parties[i].thread, NULL);
        if (parties[i].side == SIDE_NEAR && parties[i].started < started)
            started = parties[i].started;
        if (parties[i].finished > finished)
            finished = parties[i].finished;
    }
    sample.seconds = finished - started;

    free(parties);
    pthread_barrier_destroy(&barrier);
    trial->subject->close(near.link);
    empty_directory(trial->directory.text);
    return sample;
}

static void publish(struct party *self, void *end, struct tally *tally)
{
    (void)tally;
    const struct workload *work = &self->trial->work;
    self->trial->subject->give(end, work->records * self->rank / work->threads,
                               work->records * (self->rank + 1) / work->threads);
}

static void subscribe(struct party *self, void *end, struct tally *tally)
{
    self->trial->subject->take(end, self->trial->work.records, tally);
    tally_finish(tally);
}

struct sample run_pubsub(const struct trial *trial)
{
    return meet(trial, (struct party){.play = publish}, (struct party){.play = subscribe});
}

static void ping(struct party *self, void *end, struct tally *tally)
{
    const struct subject *subject = self->trial->subject;
    for (uint64_t number = 0; number < self->trial->work.records; number++) {
        const double sent = seconds_on(CLOCK_MONOTONIC);
        subject->give(end, number, number + 1);
        subject->take(end, 1, tally);
        self->trip_seconds[number] = seconds_on(CLOCK_MONOTONIC) - sent;
    }
    tally_finish(tally);
}

static void pong(struct party *self, void *end, struct tally *tally)
{
    const struct subject *subject = self->trial->subject;
    for (uint64_t number = 0; number < self->trial->work.records; number++) {
        subject->take(end, 1, tally);
        subject->give(end, number, number + 1);
    }
    tally_finish(tally);
}

struct sample run_pingpong(const struct trial *trial)
{
    const size_t count = (size_t)trial->work.records;
    double *trips = allocate(count, sizeof *trips);
    meet(trial, (struct party){.play = ping, .trip_seconds = trips}, (struct party){.play = pong});
    const struct sample sample = sample_of_waits(trips, count);
    free(trips);
    return sample;
}

/* It yields rather than sleeps, since a timer's lateness would count against every subject. */
static void publish_on_time(struct party *self, void *end, struct tally *tally)
{
    (void)tally;
    for (uint64_t number = 0; number < self->trial->work.records; number++) {
        self->trip_seconds[number] = self->started + (double)(number + 1) / RECORDS_PER_SECOND;
        while (seconds_on(CLOCK_MONOTONIC) < self->trip_seconds[number])
            sched_yield();
        self->trial->subject->give(end, number, number + 1);
    }
}

static void note_arrivals(struct party *self, void *end, struct tally *tally)
{
    for (uint64_t number = 0; number < self->trial->work.records; number++) {
        self->trial->subject->take(end, 1, tally);
        self->trip_seconds[number] = seconds_on(CLOCK_MONOTONIC);
    }
    tally_finish(tally);
}

struct sample run_latency(const struct trial *trial)
{
    const size_t count = (size_t)trial->work.records;
    double *due = allocate(count, sizeof *due);
    double *arrived = allocate(count, sizeof *arrived);
    meet(trial, (struct party){.play = publish_on_time, .trip_seconds = due},
         (struct party){.play = note_arrivals, .trip_seconds = arrived});
    for (size_t i = 0; i < count; i++)
        arrived[i] -= due[i];
    const struct sample sample = sample_of_waits(arrived, count);
    free(due);
    free(arrived);
    return sample;
}
