/* Making room in a full memory topic, at the expense of subscribers that allow it.
 *
 * A partition's first block is evicted once every subscriber that has not passed it either may miss
 * records or has bindings. The records that match the bindings of one that may not miss are kept.
 * Every other record that a subscriber wanted is noted as missed. A kept block is filtered again
 * once a subscriber has passed it, since another may be holding it for fewer records. All of this
 * happens only when a producer would otherwise wait, so it costs nothing while subscribers keep up.
 */
#include "consumer/private.h"
#include "format/binding.h"
#include "format/terms.h"

#include <stdlib.h>

/* A subscription that has yet to read some of the records that are being removed. */
struct laggard {
    const struct lmq_buffer *bindings; /* or NULL */
    struct lmq_removals *removals;
    int64_t offset;
    bool keeps;
    struct lmq_range wanted; /* from the first record that it wants to the last */
};

/* The removal of the offsets in `range`, which lie in one block. That is the log's first, or a kept
 * one. */
struct removal {
    struct lmq_log *log;
    const struct lmq_block *block;
    struct lmq_range range;
    struct laggard *laggards;
    size_t count;
    size_t capacity;
    bool is_kept;
    bool has_bindings;
    struct lmq_remainder remainder;
    struct lmq_builder kept; /* its `data` is NULL until a record is kept */
    bool keeps_whole;
};

/* Returns the offset from which the subscription's options decide what the partition keeps, or
 * INT64_MAX. In a group, the member that has the partition decides. If none has, all do. */
LMQ_LOCKED static int64_t deciding_offset(const struct lmq_subscription *subscription,
                                          int32_t partition)
{
    const struct lmq_group_partition *part =
        lmq_subscription_shared_partition(subscription, partition);
    const struct lmq_subscriber *decider = part ? lmq_group_partition_owner(part) : NULL;
    if (part && !decider)
        decider = lmq_group_partition_target(part);
    return decider && decider != &subscription->subscriber
               ? INT64_MAX
               : lmq_subscription_hold(subscription, partition);
}

LMQ_LOCKED static bool find_laggards(struct removal *removal, struct lmq_topic *topic,
                                     bool may_keep)
{
    const int32_t partition = lmq_log_partition(removal->log);
    LMQ_LIST_EACH (subscription, lmq_topic_subscriptions(topic), struct lmq_subscription, link) {
        const struct libmq_consumer *consumer = subscription->consumer;
        const int64_t offset = deciding_offset(subscription, partition);
        if (offset >= removal->range.end)
            continue;
        struct lmq_removals *removals = lmq_subscription_removals(subscription, partition);
        if (!removals || !lmq_grow(&removal->laggards, &removal->capacity, removal->count + 1,
                                   sizeof *removal->laggards))
            return false;
        lmq_removals_catch_up(removals, removal->log, offset);
        if (removal->is_kept && (removals->kept.end <= removal->range.first ||
                                 removals->kept.first >= removal->range.end))
            continue;
        const bool has_bindings = consumer->options.binding_count > 0;
        removal->has_bindings |= has_bindings;
        removal->laggards[removal->count++] = (struct laggard){
            .bindings = has_bindings ? &consumer->bindings : NULL,
            .removals = removals,
            .offset = offset,
            .keeps = may_keep && !consumer->options.may_miss,
            .wanted = {LMQ_MAX(offset, removal->range.first),
                       has_bindings ? 0 : removal->range.end},
        };
    }
    return true;
}

/* Adds the record to the laggards whose bindings match it. Returns whether it must be kept. */
static bool offer(const struct removal *removal, const struct libmq_message *message)
{
    struct lmq_terms terms;
    bool keeps = false;
    lmq_terms_read(message, &terms);
    for (size_t i = 0; i < removal->count; i++) {
        struct laggard *laggard = &removal->laggards[i];
        if (!laggard->bindings || message->offset < laggard->offset ||
            !lmq_bindings_match(laggard->bindings, terms.route))
            continue;
        if (laggard->wanted.end == 0)
            laggard->wanted.first = message->offset;
        laggard->wanted.end = message->offset + 1;
        keeps |= laggard->keeps;
    }
    return keeps;
}

/* A remainder may take no more room than its block, as it could if that is compressed. The whole
 * block is kept then. */
static bool keep(struct removal *removal, const struct libmq_message *message)
{
    struct lmq_builder *kept = &removal->kept;
    if (!kept->data) {
        uint8_t *data = malloc(removal->block->size);
        if (!data)
            return false;
        lmq_builder_start(kept, data, removal->block->size, message->timestamp);
    }
    const struct libmq_record record = lmq_record_of(message);
    removal->keeps_whole |=
        !lmq_builder_add_at(kept, (int32_t)(message->offset - removal->range.first), &record,
                            lmq_record_fields_size(&record), message->timestamp);
    removal->remainder.records++;
    return true;
}

/* Finds which records the laggards with bindings want. Returns false if it can't tell. */
static bool filter(struct removal *removal)
{
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    enum lmq_decoded result;
    lmq_decoder_start(&decoder, removal->block->data, removal->block->size, removal->range.first);
    while ((result = lmq_decoder_next(&decoder, &message)) == LMQ_DECODED_MESSAGE &&
           message.offset < removal->range.end) {
        if (offer(removal, &message) && !keep(removal, &message)) {
            result = LMQ_DECODED_NO_MEMORY;
            break;
        }
        lmq_decoder_forget(&decoder);
    }
    lmq_decoder_free(&decoder);
    if (removal->kept.data && !removal->keeps_whole) {
        lmq_builder_finish_at(&removal->kept, removal->range.first,
                              (int32_t)(removal->range.end - removal->range.first));
        removal->remainder.batch = removal->kept.data;
        removal->remainder.size = removal->kept.size;
    }
    return result == LMQ_DECODED_MESSAGE || result == LMQ_DECODED_END;
}

static enum lmq_cause cause_of(const struct removal *removal)
{
    for (size_t i = 0; i < removal->count; i++)
        if (!removal->laggards[i].keeps && removal->laggards[i].wanted.end > 0)
            return LMQ_DROPPED;
    return LMQ_EXPIRED;
}

/* Works out what the removal means to each laggard, and what remains. Returns false if it can't. */
LMQ_LOCKED static bool prepare(struct removal *removal, struct lmq_topic *topic, bool may_keep)
{
    if (!find_laggards(removal, topic, may_keep) || (removal->has_bindings && !filter(removal)))
        return false;
    removal->remainder.cause = cause_of(removal);
    return true;
}

static void tell_laggards(const struct removal *removal)
{
    for (size_t i = 0; i < removal->count; i++) {
        const struct laggard *laggard = &removal->laggards[i];
        struct lmq_removals *removals = laggard->removals;
        lmq_removals_extend(laggard->keeps ? &removals->kept : &removals->missed, laggard->offset,
                            laggard->wanted);
        removals->checked_end = LMQ_MAX(removals->checked_end, removal->range.end);
    }
}

static void release(const struct removal *removal)
{
    free(removal->laggards);
    free(removal->kept.data);
}

/* Records wait for a subscriber that needs them all, and for a partition's first subscriber. */
LMQ_LOCKED static bool may_evict(struct lmq_topic *topic, int32_t partition, int64_t end)
{
    bool has_reader = false;
    LMQ_LIST_EACH (subscription, lmq_topic_subscriptions(topic), struct lmq_subscription, link) {
        const int64_t offset = deciding_offset(subscription, partition);
        if (offset < end && !lmq_consumer_allows_eviction(subscription->consumer))
            return false;
        has_reader |= offset != INT64_MAX;
    }
    return has_reader;
}

LMQ_LOCKED static bool evict_from(struct lmq_topic *topic, struct lmq_log *log)
{
    const struct lmq_block *block = log ? lmq_memory_first(log) : NULL;
    if (!block || !may_evict(topic, lmq_log_partition(log), block->end_offset))
        return false;
    struct removal removal = {
        .log = log, .block = block, .range = {lmq_log_start(log), block->end_offset}};
    const bool is_evicted =
        prepare(&removal, topic, true) && lmq_memory_evict(log, &removal.remainder);
    if (is_evicted)
        tell_laggards(&removal);
    release(&removal);
    return is_evicted;
}

LMQ_LOCKED static bool thin(void *context, struct lmq_log *log, const struct lmq_block *block,
                            struct lmq_remainder *remainder)
{
    struct removal removal = {.log = log,
                              .block = block,
                              .range = {block->base_offset, block->end_offset},
                              .is_kept = true};
    const bool shrinks = may_evict(context, lmq_log_partition(log), block->end_offset) &&
                         prepare(&removal, context, true) && !removal.keeps_whole &&
                         removal.remainder.records < block->records;
    if (shrinks) {
        tell_laggards(&removal);
        *remainder = removal.remainder;
        removal.kept.data = NULL;
    }
    release(&removal);
    return shrinks;
}

LMQ_LOCKED static bool allows_eviction(struct lmq_topic *topic)
{
    LMQ_LIST_EACH (subscription, lmq_topic_subscriptions(topic), struct lmq_subscription, link)
        if (lmq_consumer_allows_eviction(subscription->consumer))
            return !lmq_topic_is_deleted(topic) &&
                   !lmq_store_awaits_topic(subscription->consumer->handle.store, topic, false);
    return false;
}

LMQ_LOCKED static bool on_full(void *context)
{
    struct lmq_topic *topic = context;
    const struct lmq_memory *memory = lmq_topic_memory(topic);
    if (!allows_eviction(topic))
        return false;
    for (int32_t i = 0; lmq_memory_has_kept(memory) && i < lmq_topic_partitions(topic); i++)
        if (lmq_memory_thin(lmq_topic_log(topic, i), thin, topic))
            return true;
    if (evict_from(topic, lmq_memory_oldest_log(memory)))
        return true;
    for (int32_t i = 0; i < lmq_topic_partitions(topic); i++)
        if (evict_from(topic, lmq_topic_log(topic, i)))
            return true;
    /* An idle subscriber does not collect open batches, and only blocks can be evicted. */
    const uint64_t open_bytes = lmq_memory_open_bytes(memory);
    for (int32_t i = 0; open_bytes > 0 && i < lmq_topic_partitions(topic); i++)
        lmq_writer_collect(lmq_topic_log(topic, i));
    return lmq_memory_open_bytes(memory) < open_bytes;
}

/* If this fails, the laggards are later told that all of these offsets were lost. */
LMQ_LOCKED static void on_dropping(void *context, struct lmq_log *log,
                                   const struct lmq_block *block, int64_t end)
{
    struct removal removal = {.log = log, .block = block, .range = {lmq_log_start(log), end}};
    if (prepare(&removal, context, false))
        tell_laggards(&removal);
    release(&removal);
}

void lmq_topic_enable_eviction(struct lmq_topic *topic)
{
    struct lmq_memory *memory = lmq_topic_memory(topic);
    lmq_budget_set_evictor(lmq_memory_budget(memory), on_full, topic);
    lmq_memory_watch_drops(memory, on_dropping, topic);
}
