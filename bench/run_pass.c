/* Records pass between two threads, and the one that takes a record checks it.
 *
 * Each thread keeps to a CPU of its own. Waking a thread on another core costs many times what it
 * does on the same one, so a scheduler left to choose would decide the result. */
#include "run.h"

#include <sched.h>
#include <stdlib.h>

#define RECORDS_PER_SECOND 10000

struct party {
    const struct trial *trial;
    void *link;
    pthread_barrier_t *barrier;
    void (*play)(struct party *self, void *end, struct tally *tally);
    enum side side;
    double started;
    double finished;
    double *trip_seconds; /* for each record; or when it is due, or arrived */
};

static void *take_part(void *argument)
{
    struct party *self = argument;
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

/* The clock runs from the near side's start until both have finished. */
static struct sample meet(const struct trial *trial, struct party near, struct party far)
{
    const struct workload *work = &trial->work;
    struct sample sample = {.records = work->records, .bytes = work->records * record_bytes(work)};
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, SIDES);
    near.trial = far.trial = trial;
    near.barrier = far.barrier = &barrier;
    near.link = far.link = trial->subject->open(trial->directory.text, work);
    near.side = SIDE_NEAR;
    far.side = SIDE_FAR;
    level_the_field(trial, sample.bytes);

    const pthread_t threads[SIDES] = {start_thread(take_part, &far),
                                      start_thread(take_part, &near)};
    for (size_t i = 0; i < SIDES; i++)
        pthread_join(threads[i], NULL);
    sample.seconds = (near.finished > far.finished ? near.finished : far.finished) - near.started;

    pthread_barrier_destroy(&barrier);
    trial->subject->close(near.link);
    empty_directory(trial->directory.text);
    return sample;
}

static void publish(struct party *self, void *end, struct tally *tally)
{
    (void)tally;
    self->trial->subject->give(end, 0, self->trial->work.records);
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
