#include "sim/queues.h"

#include "queue/letters.h"
#include "queue/paging.h"
#include "support/query.h"

#include <inttypes.h>

static void violate(const struct queue_model *l, enum queue_model_queue queue, uint64_t number,
                    const char *what)
{
    model_violate(l->workload->model, "job %" PRIu64 " of queue %s %s", number,
                  queue_model_queues[queue], what);
}

/* Whether it must wait for the other, which came before it. */
static bool must_follow(const struct queue_model_record *record,
                        const struct queue_model_record *earlier)
{
    const struct duty *duty = &earlier->duties[QUEUE_MODEL_ORDERED];
    return earlier->key == record->key && earlier->priority == record->priority &&
           !earlier->is_delayed && !earlier->expires && !record->is_delayed &&
           duty->is_taken == SURELY && duty->is_finished == SURELY_NOT && !duty->may_be_dead;
}

static void check_order(const struct queue_model *l, uint64_t number)
{
    const struct queue_model_hand *hand = &l->hands[QUEUE_MODEL_ORDERED];
    for (size_t i = 0; i < hand->count; i++)
        if (hand->safe_until[i] > queue_model_now(l) &&
            l->records[number_of(hand->jobs[i]->message->value)].key == l->records[number].key)
            violate(l, QUEUE_MODEL_ORDERED, number, "is out beside another of its key");
    for (size_t i = 1; i < number; i++)
        if (must_follow(&l->records[number], &l->records[i]))
            violate(l, QUEUE_MODEL_ORDERED, number, "has overtaken another of its key");
}

/* A unique id is free once its job has finished. If a failed read kept the queue from seeing the
 * twin until then, that is a job too. */
static void allow_twin(struct queue_model *l, enum queue_model_queue queue, uint64_t number)
{
    struct duty *duty = &l->records[number].duties[queue];
    if (queue == QUEUE_MODEL_PLAIN && l->records[number].is_twin && duty->is_taken == SURELY_NOT &&
        l->records[number - 1].duties[queue].is_finished != SURELY_NOT)
        duty->is_taken = PERHAPS;
}

void queue_model_check_claim(struct queue_model *l, enum queue_model_queue queue,
                             const struct libmq_job *job)
{
    const uint64_t number = number_of(job->message->value);
    const struct queue_model_hand *hand = &l->hands[queue];
    struct duty *duty = &l->records[number].duties[queue];
    allow_twin(l, queue, number);
    if (l->is_paused[queue] == SURELY)
        violate(l, queue, number, "has come during a pause");
    if (duty->is_taken == SURELY_NOT)
        violate(l, queue, number, "is a duplicate, was never stored, or belongs to another");
    if (duty->is_finished == SURELY || duty->is_settled)
        violate(l, queue, number, "has come again after its ack");
    if (queue_model_now(l) < duty->not_before)
        violate(l, queue, number, "has come too soon");
    duty->claims++;
    if (job->attempts <= duty->attempts || job->attempts > duty->claims + l->failed_claims[queue])
        violate(l, queue, number, "has a wrong count of attempts");
    if (duty->failures >= QUEUE_MODEL_ATTEMPTS)
        violate(l, queue, number, "has come again after its last attempt");
    for (size_t i = 0; i < hand->count; i++)
        if (hand->safe_until[i] > queue_model_now(l) &&
            number_of(hand->jobs[i]->message->value) == number)
            violate(l, queue, number, "is leased twice");
    if (queue == QUEUE_MODEL_ORDERED)
        check_order(l, number);
    duty->is_taken = SURELY;
    duty->is_finished = SURELY_NOT;
    duty->attempts = job->attempts;
    duty->may_be_dead |= job->attempts >= QUEUE_MODEL_ATTEMPTS;
    duty->processes += !duty->is_claimed_here;
    duty->is_claimed_here = true;
}

/* ---- After a recovery ---- */

static void check_death(const struct queue_model *l, enum queue_model_queue queue,
                        const struct libmq_job *job)
{
    const uint64_t number = number_of(job->message->value);
    const struct duty *duty = &l->records[number].duties[queue];
    if (strcmp(job->cause, "timeout") == 0 && !duty->was_held_alone)
        violate(l, queue, number, "has died of a timeout beside other jobs");
    if (strcmp(job->cause, "crashed") == 0 && duty->processes + l->failed_claims[queue] < 2)
        violate(l, queue, number, "has died of its first crash");
}

static int64_t sight_jobs(struct queue_model *l, enum queue_model_queue queue,
                          enum libmq_job_state state)
{
    struct libmq_job *jobs;
    int64_t count = 0;
    OK(libmq_queue_peek(l->workload->store, queue_model_queues[queue], state, SIZE_MAX, &jobs,
                        ERR));
    for (const struct libmq_job *job = jobs; job; job = job->next, count++) {
        struct duty *duty = &l->records[number_of(job->message->value)].duties[queue];
        duty->sightings++;
        duty->may_be_dead |= state == LIBMQ_JOB_DEAD;
        allow_twin(l, queue, number_of(job->message->value));
        if (state == LIBMQ_JOB_DEAD)
            check_death(l, queue, job);
    }
    libmq_free(jobs);
    return count;
}

static void read_done_letters(struct libmq_store *store, struct lmq_letters_done *done)
{
    struct lmq_queue *queue;
    OK(lmq_queue_enter(store, queue_model_queues[QUEUE_MODEL_ORDERED], &queue, ERR));
    lmq_letters_done_read(queue, lmq_catalogue_find(lmq_store_catalogue(store), "dead"), 0, done);
    lmq_queue_leave(queue, 0);
}

/* The letters that are yet to be sent round again, or the outputs. */
static void sight_records(struct queue_model *l, const char *topic, const char *group)
{
    struct libmq_consumer *consumer = open_subscriber(l->workload->store, group, topic);
    const struct libmq_message *message;
    struct lmq_letters_done done;
    read_done_letters(l->workload->store, &done);
    while (libmq_poll(consumer, 0, &message, ERR) == 0) {
        if (group && lmq_letters_done_has(&done, message->offset))
            continue;
        struct queue_model_record *record = &l->records[number_of(message->value)];
        *(group ? &record->duties[QUEUE_MODEL_ORDERED].sightings : &record->outputs) += 1;
        record->duties[QUEUE_MODEL_ORDERED].may_be_dead |= group != NULL;
    }
    OK(libmq_consumer_close(consumer, ERR));
}

/* Returns false if jobs have moved meanwhile, as when one came due. */
static bool sight_queue(struct queue_model *l, enum queue_model_queue queue)
{
    struct libmq_store *store = l->workload->store;
    const struct libmq_queue_info before = queue_info(store, queue_model_queues[queue]);
    for (size_t i = 1; i < l->record_count; i++)
        l->records[i].duties[queue].sightings = 0;
    const int64_t ready = sight_jobs(l, queue, LIBMQ_JOB_READY);
    const int64_t delayed = sight_jobs(l, queue, LIBMQ_JOB_DELAYED);
    const int64_t dead = sight_jobs(l, queue, LIBMQ_JOB_DEAD);
    if (queue == QUEUE_MODEL_ORDERED)
        sight_records(l, "dead", "libmq.redrive.ordered");
    const struct libmq_queue_info after = queue_info(store, queue_model_queues[queue]);
    if (after.delayed != before.delayed || after.expired != before.expired ||
        after.dead_lettered != before.dead_lettered)
        return false;
    if (ready != after.ready || delayed != after.delayed || dead != after.dead || after.leased ||
        after.lost)
        model_violate(l->workload->model, "the counts of queue %s are not those of its jobs",
                      queue_model_queues[queue]);
    if (l->is_paused[queue] == (after.paused ? SURELY_NOT : SURELY))
        model_violate(l->workload->model, "queue %s has forgotten a pause or its end",
                      queue_model_queues[queue]);
    l->is_paused[queue] = after.paused ? SURELY : SURELY_NOT;
    return true;
}

static void note_recovered(struct duty *duty, bool may_expire)
{
    duty->is_taken = duty->sightings > 0                        ? SURELY
                     : duty->is_taken == PERHAPS && !may_expire ? SURELY_NOT
                                                                : duty->is_taken;
    /* What recovery has kept is synced. */
    duty->is_finished = duty->sightings > 0                ? SURELY_NOT
                        : may_expire && !duty->is_finished ? PERHAPS
                                                           : SURELY;
}

/* `*hidden` is how many more jobs may be out of sight. */
static void check_duty(struct queue_model *l, enum queue_model_queue queue, size_t number,
                       bool lost_cache, int64_t *hidden)
{
    const struct queue_model_record *record = &l->records[number];
    struct duty *duty = &l->records[number].duties[queue];
    const bool may_expire = record->expires && queue != QUEUE_MODEL_ORDERED;
    const bool may_be_hidden = record->expires && !may_expire && duty->sightings == 0;
    if (duty->sightings > 1)
        violate(l, queue, number, "is there twice");
    if (duty->sightings > 0 && (duty->is_taken == SURELY_NOT || duty->is_finished == SURELY))
        violate(l, queue, number, "is back");
    if (duty->sightings == 0 && duty->is_taken == SURELY && duty->is_finished == SURELY_NOT &&
        !may_expire && (!may_be_hidden || --*hidden < 0))
        violate(l, queue, number, "is lost");
    if (queue == QUEUE_MODEL_PLAIN && (record->outputs > (duty->is_joint && duty->sightings == 0) ||
                                       (duty->is_joint && !may_expire && !duty->may_be_cancelled &&
                                        record->outputs + duty->sightings != 1)))
        violate(l, queue, number, "does not match its output");
    if (!may_be_hidden)
        note_recovered(duty, may_expire);
    duty->is_settled = duty->is_claimed_here = false;
    duty->failures = 0;
    duty->not_before =
        duty->attempts > 0 || duty->not_before < queue_model_now(l) + 60 ? 0 : duty->not_before;
    duty->attempts = lost_cache ? 0 : duty->attempts;
}

/* Jobs that have expired behind others are counted, but no call shows them. */
static int64_t count_hidden(const struct queue_model *l, enum queue_model_queue queue)
{
    struct lmq_queue *found;
    struct lmq_overdue overdue;
    int64_t count;
    OK(lmq_queue_enter(l->workload->store, queue_model_queues[queue], &found, ERR));
    lmq_queue_take_turn(found, &found->is_scanning);
    OK(lmq_queue_count_overdue(found, &overdue, ERR));
    lmq_queue_end_turn(found, &found->is_scanning);
    OK(lmq_queue_leave(found, lmq_queue_count_expired(found, &count, ERR)));
    return count + overdue.expired;
}

void queue_model_audit(struct queue_model *l, bool lost_cache)
{
    if (l->record_count == 1)
        return;
    for (size_t i = 1; i < l->record_count; i++)
        l->records[i].outputs = 0;
    sight_records(l, "output", NULL);
    for (enum queue_model_queue queue = 0; queue < QUEUE_MODEL_QUEUES; queue++) {
        while (!sight_queue(l, queue))
            continue;
        int64_t hidden = count_hidden(l, queue);
        for (size_t i = 1; i < l->record_count; i++)
            check_duty(l, queue, i, lost_cache, &hidden);
    }
}
