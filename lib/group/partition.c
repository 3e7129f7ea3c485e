/* A group's state for one partition: its commit, and its passing from owner to target. */
#include "group/private.h"

#include <stdlib.h>

int64_t lmq_group_partition_committed(const struct lmq_group_partition *part)
{
    return part->committed;
}

int64_t lmq_group_partition_initial(const struct lmq_group_partition *part)
{
    return part->initial;
}

struct lmq_removals *lmq_group_partition_removals(struct lmq_group_partition *part)
{
    return &part->removals;
}

const char *lmq_group_partition_metadata(const struct lmq_group_partition *part)
{
    return part->metadata;
}

bool lmq_group_partition_is_committing(const struct lmq_group_partition *part)
{
    return part->committing > 0;
}

bool lmq_group_partition_is_in_transaction(const struct lmq_group_partition *part)
{
    return part->in_transaction;
}

const struct lmq_subscriber *lmq_group_partition_owner(const struct lmq_group_partition *part)
{
    return part->owner;
}

const struct lmq_subscriber *lmq_group_partition_target(const struct lmq_group_partition *part)
{
    return part->target;
}

uint32_t lmq_group_partition_owner_epoch(const struct lmq_group_partition *part)
{
    return part->owner_epoch;
}

const char *lmq_group_partition_pending_metadata(const struct lmq_group_partition *part,
                                                 int64_t offset)
{
    return part->latest && part->latest->offset == offset ? part->latest->metadata : NULL;
}

void lmq_group_partition_commit(struct lmq_group_partition *part, int64_t offset, bool is_synced,
                                char *metadata)
{
    free(part->metadata);
    part->enrolled = offset == LMQ_ENROLMENT;
    part->committed = part->enrolled ? LIBMQ_OFFSET_NONE : offset;
    part->is_synced = is_synced;
    part->metadata = metadata;
}

void lmq_subscriber_add_load(struct lmq_subscriber *subscriber, int32_t change)
{
    if (subscriber) {
        subscriber->load += change;
        subscriber->member->load += change;
    }
}

void lmq_group_partition_retarget(struct lmq_group_partition *part, struct lmq_subscriber *target)
{
    lmq_subscriber_add_load(part->target, -1);
    lmq_subscriber_add_load(target, 1);
    part->target = target;
}

void lmq_group_partition_hand_over(struct lmq_group_partition *part)
{
    if (part->owner == part->target)
        return;
    if (part->owner) {
        part->owner->member->changed(part->owner->member, part->owner);
        if (part->busy || part->told)
            return;
        part->owner = NULL;
    }
    if (part->committing > 0 || !part->target)
        return;
    part->owner = part->target;
    part->owner_epoch++;
    part->owner->member->changed(part->owner->member, part->owner);
}

void lmq_group_partition_end_commit(struct lmq_group_partition *part)
{
    if (--part->committing == 0 && !part->owner)
        lmq_group_partition_hand_over(part);
}

void lmq_group_partition_keep(struct lmq_group_partition *part)
{
    part->busy = true;
}

void lmq_group_partition_note_told(struct lmq_group_partition *part)
{
    part->told = true;
}

void lmq_group_partition_yield(struct lmq_group_partition *part)
{
    part->busy = false;
    if (!part->told)
        lmq_group_partition_hand_over(part);
}

void lmq_group_partition_release(struct lmq_group_partition *part)
{
    part->owner = NULL;
    part->busy = part->told = false;
    lmq_group_partition_hand_over(part);
}
