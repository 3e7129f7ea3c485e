/* What an operator does to the model's queues. */
#include "sim/queues.h"

#include "support/query.h"

#include <inttypes.h>
#include <stdio.h>

static uint64_t below(struct queue_model *l, uint64_t bound)
{
    return random_below(&l->workload->random, bound);
}

static bool succeeded(struct queue_model *l, int rc)
{
    l->workload->must_end |= rc == LIBMQ_EUNKNOWN;
    return workload_succeeded(l->workload, rc);
}

/* Returns whether a worker has the job in hand. With `takes_back`, its lease may be over now. */
static bool is_in_hand(struct queue_model *l, size_t queue, uint64_t number, bool takes_back)
{
    struct queue_model_hand *hand = &l->hands[queue];
    bool is_held = false;
    for (size_t i = 0; i < hand->count; i++) {
        if (number_of(hand->jobs[i]->message->value) != number)
            continue;
        is_held = true;
        hand->safe_until[i] = takes_back ? 0 : hand->safe_until[i];
    }
    return is_held;
}

static void doubt(struct duty *duty)
{
    duty->may_be_cancelled = true;
    duty->is_finished = duty->is_finished == SURELY ? SURELY : PERHAPS;
}

static void change_job(struct queue_model *l, size_t queue, uint64_t number,
                       const struct libmq_job_filter *filter)
{
    struct duty *duty = &l->records[number].duties[queue];
    const bool cancels = below(l, 2);
    is_in_hand(l, queue, number, true);
    duty->not_before = 0;
    if (cancels)
        doubt(duty);
    else if (duty->may_be_dead || l->records[number].expires)
        duty->attempts = duty->failures = 0;
    const int rc =
        libmq_job_control(l->workload->store, queue_model_queues[queue], filter,
                          cancels ? LIBMQ_JOB_FORCE_CANCEL : LIBMQ_JOB_FORCE_RETRY, NULL, ERR);
    if (rc == LIBMQ_ENOTFOUND && l->records[number].expires)
        return;
    if (succeeded(l, rc) && cancels)
        duty->is_finished = SURELY;
}

void queue_model_handle_job(struct queue_model *l)
{
    const size_t queue = below(l, QUEUE_MODEL_QUEUES);
    const uint64_t number = below(l, l->record_count);
    char id[24];
    struct libmq_job_filter filter = {.size = sizeof filter, .id = id};
    struct libmq_job *jobs;
    if (number == 0 || !l->records[number].has_id)
        return;
    const struct duty *duty = &l->records[number].duties[queue];
    snprintf(id, sizeof id, "%" PRIu64, number);
    const int rc =
        libmq_job_find(l->workload->store, queue_model_queues[queue], &filter, &jobs, ERR);
    if (rc == LIBMQ_ENOTFOUND && duty->is_taken == SURELY && duty->is_finished == SURELY_NOT &&
        !l->records[number].expires)
        model_violate(l->workload->model, "%s", test_error.message);
    if (rc == LIBMQ_ENOTFOUND || !succeeded(l, rc))
        return;
    /* Else it is the twin, which may run once the first has finished. */
    const bool is_first = number_of(jobs->message->value) == number;
    /* A queue that has had no room to read the two does not know yet that one is a duplicate. */
    const bool is_unread = jobs->next && duty->claims == 0 && duty->sightings == 0;
    if (is_first &&
        ((jobs->next && !is_unread) || duty->is_taken == SURELY_NOT || duty->is_finished == SURELY))
        model_violate(l->workload->model, "job %s of queue %s is found, but should not be", id,
                      queue_model_queues[queue]);
    if (below(l, 2))
        filter = (struct libmq_job_filter){sizeof filter, .by_offset = true,
                                           .partition = jobs->message->partition,
                                           .offset = jobs->message->offset};
    libmq_free(jobs);
    if (is_first && !is_unread)
        change_job(l, queue, number, &filter);
}

static void purge(struct queue_model *l, size_t queue)
{
    const bool is_done =
        succeeded(l, libmq_queue_control(l->workload->store, queue_model_queues[queue],
                                         LIBMQ_QUEUE_PURGE, NULL, ERR));
    for (size_t i = 1; i < l->record_count; i++) {
        struct duty *duty = &l->records[i].duties[queue];
        const bool was_waiting = duty->is_taken == SURELY && duty->is_finished == SURELY_NOT &&
                                 !duty->may_be_dead && !l->records[i].expires &&
                                 !is_in_hand(l, queue, i, false);
        doubt(duty);
        if (is_done && was_waiting)
            duty->is_finished = SURELY;
    }
}

void queue_model_control(struct queue_model *l)
{
    const size_t queue = below(l, QUEUE_MODEL_QUEUES);
    const uint64_t choice = below(l, 8);
    if (choice == 0) {
        purge(l, queue);
        return;
    }
    const bool pauses = choice == 1;
    const int rc = libmq_queue_control(l->workload->store, queue_model_queues[queue],
                                       pauses ? LIBMQ_QUEUE_PAUSE : LIBMQ_QUEUE_RESUME, NULL, ERR);
    /* After a failure, the disk may have a state that this process does not. */
    if (!succeeded(l, rc) || l->is_paused[queue] == PERHAPS)
        l->is_paused[queue] = PERHAPS;
    else
        l->is_paused[queue] = pauses ? SURELY : SURELY_NOT;
}
