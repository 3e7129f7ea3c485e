#include "queue/amend.h"

#include <stdlib.h>

#define MAX_AMENDMENT_BYTES (16 * LMQ_MIB)

struct proposal {
    struct lmq_queue *queue;
    struct lmq_queue_definition definition; /* with no versions for a deletion */
};

struct amendment {
    struct lmq_queue *queue;
    struct lmq_topic *topic;
    const struct lmq_buffer *bindings; /* of that queue; NULL for a deletion */
    struct proposal *proposals;        /* the first is that queue's */
    size_t count;
};

void lmq_queues_take_turn(struct lmq_queues *queues)
{
    while (queues->is_changing)
        lmq_wait_for_progress(lmq_store_runtime(queues->store), LMQ_NEVER);
    queues->is_changing = true;
}

void lmq_queues_end_turn(struct lmq_queues *queues)
{
    queues->is_changing = false;
    lmq_signal_progress(lmq_store_runtime(queues->store));
}

static void add_set(struct lmq_buffer *to, const struct lmq_buffer *set)
{
    if (set)
        lmq_put(to, set->data, set->size);
}

/* Whether the queue has yet to read a record from before `next` began. */
LMQ_LOCKED static bool is_needed_before(const struct lmq_queue *queue,
                                        const struct lmq_bindings_version *next)
{
    for (size_t i = 0; i < queue->part_count; i++) {
        const struct lmq_progress *progress = &queue->parts[i]->progress;
        const int64_t start = lmq_bindings_version_start(next, (int32_t)i);
        if (lmq_progress_first_needed(progress) < start)
            return true;
    }
    return false;
}

static bool start_together(const struct lmq_bindings_version *a,
                           const struct lmq_bindings_version *b)
{
    for (int32_t i = 0; (size_t)i < LMQ_MAX(a->start_count, b->start_count); i++)
        if (lmq_bindings_version_start(a, i) != lmq_bindings_version_start(b, i))
            return false;
    return true;
}

static bool copy_version(struct lmq_bindings_version *copy,
                         const struct lmq_bindings_version *version)
{
    if (!(copy->starts = calloc(version->start_count + 1, sizeof *copy->starts)))
        return false;
    memcpy(copy->starts, version->starts, version->start_count * sizeof *copy->starts);
    copy->start_count = version->start_count;
    add_set(&copy->bindings, &version->bindings);
    add_set(&copy->others, &version->others);
    return !copy->bindings.failed && !copy->others.failed;
}

LMQ_LOCKED static bool make_version(const struct amendment *amendment,
                                    const struct proposal *proposal,
                                    struct lmq_bindings_version *version)
{
    struct lmq_topic *topic = amendment->topic;
    const struct lmq_queue *queue = proposal->queue;
    if (!(version->starts = calloc((size_t)lmq_topic_partitions(topic), sizeof *version->starts)))
        return false;
    for (; version->start_count < (size_t)lmq_topic_partitions(topic); version->start_count++) {
        const struct lmq_log *log = lmq_topic_log(topic, (int32_t)version->start_count);

        version->starts[version->start_count] = queue->is_live || proposal->definition.start_at_end
                                                    ? lmq_log_safe_end(log)
                                                    : lmq_log_start(log);
    }
    add_set(&version->bindings, queue == amendment->queue
                                    ? amendment->bindings
                                    : &lmq_latest_version(&queue->definition)->bindings);
    LMQ_LIST_EACH (other, lmq_topic_queues(topic), struct lmq_queue, sibling)
        if (proposal->definition.catch_all && other != queue && other != amendment->queue)
            add_set(&version->others, &lmq_latest_version(&other->definition)->bindings);
    if (queue != amendment->queue)
        add_set(&version->others, amendment->bindings);
    return !version->bindings.failed && !version->others.failed;
}

/* The queue's versions that are still needed, and then a new one, if its bindings have changed. */
LMQ_LOCKED static bool proposal_versions(const struct amendment *amendment,
                                         struct proposal *proposal)
{
    const struct lmq_queue_definition *old = &proposal->queue->definition;
    struct lmq_queue_definition *definition = &proposal->definition;
    struct lmq_bindings_version version = {0};
    bool has_memory =
        (definition->versions = calloc(old->version_count + 1, sizeof *definition->versions)) &&
        make_version(amendment, proposal, &version);
    const bool is_new = old->version_count == 0 ||
                        !lmq_buffer_equal(&version.bindings, &lmq_latest_version(old)->bindings) ||
                        !lmq_buffer_equal(&version.others, &lmq_latest_version(old)->others);
    for (size_t i = 0; has_memory && old->versions && i < old->version_count; i++) {
        const struct lmq_bindings_version *next = i + 1 < old->version_count ? &old->versions[i + 1]
                                                  : is_new                   ? &version
                                                                             : NULL;
        if (!next ||
            (is_needed_before(proposal->queue, next) && !start_together(&old->versions[i], next)))
            has_memory =
                copy_version(&definition->versions[definition->version_count++], &old->versions[i]);
    }
    if (has_memory && is_new)
        definition->versions[definition->version_count++] = version;
    else
        lmq_bindings_version_free(&version);
    return has_memory;
}

/* Scanning stops, so that no record past a version's start is judged by the one before. */
LMQ_MAY_UNLOCK static int convene(struct amendment *amendment,
                                  const struct lmq_queue_definition *definition,
                                  struct libmq_error *err)
{
    size_t count = 1;
    LMQ_LIST_EACH (other, lmq_topic_queues(amendment->topic), struct lmq_queue, sibling)
        count++;
    if (!(amendment->proposals = calloc(count, sizeof *amendment->proposals)))
        return lmq_fail_memory(err);
    amendment->proposals[amendment->count++] = (struct proposal){
        amendment->queue, definition ? *definition : amendment->queue->definition};
    LMQ_LIST_EACH (other, lmq_topic_queues(amendment->topic), struct lmq_queue, sibling)
        if (other->definition.catch_all && other != amendment->queue)
            amendment->proposals[amendment->count++] = (struct proposal){other, other->definition};
    for (struct proposal *proposal = amendment->proposals;
         proposal < amendment->proposals + amendment->count; proposal++) {
        proposal->definition.versions = NULL;
        proposal->definition.version_count = 0;
        proposal->queue->references++;
    }
    int rc = 0;
    for (size_t i = 0; i < amendment->count; i++) {
        struct lmq_queue *queue = amendment->proposals[i].queue;
        lmq_queue_take_turn(queue, &queue->is_scanning);
        /* A version goes only when the journal shows that it has been passed. */
        if (rc == 0 && (i > 0 || amendment->bindings))
            rc = lmq_queue_write(queue, queue->saving.changes, LMQ_NEVER, err);
    }
    return rc;
}

LMQ_LOCKED static int encode(const struct amendment *amendment, struct lmq_buffer *pairs,
                             struct libmq_error *err)
{
    for (size_t i = 0; i < amendment->count; i++) {
        struct proposal *proposal = &amendment->proposals[i];
        if (i == 0 && !amendment->bindings)
            lmq_queue_put(pairs, (struct lmq_queue_key){LMQ_KIND_QUEUE, proposal->queue->id, 0, 0},
                          (struct libmq_bytes){NULL, 0});
        else if (proposal_versions(amendment, proposal))
            lmq_queue_definition_encode(proposal->queue->id, &proposal->definition, pairs);
        else
            return lmq_fail_memory(err);
    }
    return (int64_t)pairs->size <= MAX_AMENDMENT_BYTES
               ? 0
               : lmq_fail(err, LIBMQ_ETOOBIG,
                          "the bindings on topic \"%s\" have changed too often while its queues "
                          "had a backlog; let workers finish those jobs first",
                          lmq_topic_name(amendment->topic));
}

static int fail_topic_deleted(const struct lmq_topic *topic, struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_ENOTOPIC, "topic \"%s\" was deleted", lmq_topic_name(topic));
}

LMQ_MAY_UNLOCK static int store(const struct amendment *amendment, struct libmq_error *err)
{
    struct lmq_queue *queue = amendment->queue;
    const struct lmq_journal *journal = lmq_store_journal(queue->queues->store);
    struct lmq_buffer pairs = {0};
    int rc = lmq_topic_is_deleted(amendment->topic) ? fail_topic_deleted(amendment->topic, err)
                                                    : encode(amendment, &pairs, err);
    if (rc == 0 && !queue->is_live) {
        /* Its holds must be there from the moment that its start is chosen. */
        queue->definition = amendment->proposals[0].definition;
        amendment->proposals[0].definition = (struct lmq_queue_definition){0};
        if (!lmq_queue_attach(queue, amendment->topic) ||
            !lmq_table_reserve(&queue->queues->by_name, 1))
            rc = lmq_fail_memory(err);
    }
    /* Deleting is the way out of a lack of room. */
    if (rc == 0 && amendment->bindings)
        rc = lmq_journal_await_room(journal, 2 * (int64_t)pairs.size, err);
    if (rc == 0)
        rc = lmq_journal_store(journal, &pairs, NULL, err);
    lmq_buffer_free(&pairs);
    return rc == 0 && lmq_topic_is_deleted(amendment->topic)
               ? fail_topic_deleted(amendment->topic, err)
               : rc;
}

/* The count of unmatched records passes to the queue that keeps it from now on. */
LMQ_LOCKED static void bequeath(const struct lmq_queue *queue)
{
    const struct lmq_queue *heir = LMQ_OWNER(queue->sibling.next, struct lmq_queue, sibling);
    for (size_t i = 0;
         heir && !queue->sibling.previous && i < LMQ_MIN(queue->part_count, heir->part_count);
         i++) {
        heir->parts[i]->progress.tallies[LMQ_TALLY_UNMATCHED] +=
            queue->parts[i]->progress.tallies[LMQ_TALLY_UNMATCHED];
        lmq_queue_partition_touch(heir->parts[i]);
    }
}

LMQ_LOCKED static void enact(const struct amendment *amendment)
{
    struct lmq_queue *queue = amendment->queue;
    for (struct proposal *proposal = amendment->proposals;
         proposal < amendment->proposals + amendment->count; proposal++) {
        if (!proposal->definition.versions)
            continue;
        const struct lmq_queue_definition old = proposal->queue->definition;
        proposal->queue->definition = proposal->definition;
        proposal->definition = old;
    }
    if (!amendment->bindings) {
        bequeath(queue);
        lmq_queue_discard(queue);
        return;
    }
    if (!queue->is_live)
        lmq_queue_publish(queue);
    lmq_queue_attach(queue, amendment->topic);
    queue->maintain_at = LMQ_NEVER;
    lmq_queue_retry_dead(queue);
}

/* Records that have come so far are counted, and routed, by the bindings that were there for them.
 */
LMQ_MAY_UNLOCK static void catch_up(struct lmq_topic *topic, size_t count)
{
    struct lmq_queue *queues[2] = {0};
    struct lmq_link *link = lmq_topic_queues(topic)->first;
    for (size_t i = 0; i < count && link; i++, link = link->next)
        (queues[i] = LMQ_OWNER(link, struct lmq_queue, sibling))->references++;
    for (size_t i = 0; i < count && queues[i]; i++) {
        lmq_queue_catch_up(queues[i], NULL);
        lmq_queue_write(queues[i], queues[i]->saving.changes, LMQ_NEVER, NULL);
        lmq_queue_drop(queues[i]);
    }
    for (int32_t i = 0; i < lmq_topic_partitions(topic); i++)
        lmq_writer_sync(lmq_topic_log(topic, i), lmq_log_high_watermark(lmq_topic_log(topic, i)),
                        LMQ_NEVER, NULL);
}

int lmq_queue_amend(struct lmq_queue *queue, struct lmq_topic *topic,
                    const struct lmq_queue_definition *definition,
                    const struct lmq_buffer *bindings, struct libmq_error *err)
{
    struct amendment amendment = {queue, topic, definition ? bindings : NULL, NULL, 0};
    queue->references++;
    catch_up(topic, !definition && !queue->sibling.previous ? 2 : 1);
    int rc = convene(&amendment, definition, err);
    if (rc == 0 && (rc = store(&amendment, err)) == 0)
        enact(&amendment);
    else if (!queue->is_live && !queue->is_deleted)
        lmq_queue_remove(queue);
    for (struct proposal *proposal = amendment.proposals;
         proposal && proposal < amendment.proposals + amendment.count; proposal++) {
        lmq_queue_definition_free(&proposal->definition);
        lmq_queue_end_turn(proposal->queue, &proposal->queue->is_scanning);
        lmq_queue_drop(proposal->queue);
    }
    free(amendment.proposals);
    lmq_queue_drop(queue);
    return rc;
}
