#include "group/offsets.h"

#include "log/retention.h"

#include <stdlib.h>

/* A commit's record takes at most this, beside its group's name. */
#define COMMIT_BYTES 48

/* Packs commits into batches on one lane. */
struct packer {
    struct lmq_lane *lane;
    struct packed *open;
    size_t count;
    size_t expected_bytes; /* of what is still to come */
    bool failed;
};

struct packed {
    struct lmq_append append;
    size_t first; /* the number of its first commit */
};

struct waited_call {
    struct lmq_commit_call call;
    pthread_cond_t cond;
    bool is_done;
};

size_t lmq_commit_bytes(const struct lmq_share *share, const char *metadata)
{
    return COMMIT_BYTES + strlen(share->group->name) + (metadata ? strlen(metadata) : 0);
}

static void close_batch(struct packer *packer)
{
    if (packer->open) {
        lmq_builder_finish(&packer->open->append.batch);
        lmq_lane_enqueue(&packer->open->append);
    }
    packer->open = NULL;
}

static bool open_batch(struct packer *packer)
{
    struct lmq_io *io = packer->lane->log->engine->io;
    const size_t capacity = LMQ_MIN(LMQ_BATCH_HEADER + packer->expected_bytes, LMQ_BLOCK_BYTES);
    struct packed *packed = malloc(sizeof *packed);
    if (!packed || !lmq_append_start(&packed->append, packer->lane, capacity, io->date(io))) {
        free(packed);
        return false;
    }
    packed->first = packer->count;
    packer->open = packed;
    return true;
}

static bool add_record(const struct packer *packer, const struct libmq_record *record)
{
    struct lmq_builder *batch = packer->open ? &packer->open->append.batch : NULL;
    return batch &&
           lmq_builder_add(batch, record, lmq_record_fields_size(record), batch->base_timestamp);
}

void lmq_new_commit_encode(const struct lmq_new_commit *commit, struct lmq_commit_record *out)
{
    const struct libmq_bytes metadata = {commit->metadata,
                                         commit->metadata ? strlen(commit->metadata) : 0};
    lmq_commit_encode(commit->share->group->name,
                      &(struct lmq_commit){commit->share->topic, commit->partition, commit->offset,
                                           commit->vouches, metadata},
                      out);
}

static bool pack(struct packer *packer, const struct lmq_new_commit *commit)
{
    const struct lmq_share *share = commit->share;
    struct lmq_commit_record encoded;
    lmq_new_commit_encode(commit, &encoded);
    if (!add_record(packer, &encoded.record)) {
        close_batch(packer);
        packer->failed =
            packer->failed || !open_batch(packer) || !add_record(packer, &encoded.record);
    }
    packer->count++;
    packer->expected_bytes -= lmq_commit_bytes(share, commit->metadata);
    return !packer->failed;
}

struct enrolment {
    struct lmq_lane lane;
    struct lmq_share *share;
};

/* It holds no seat up, since a member must get its partitions without waiting for the disk. */
static void on_enrolled(struct lmq_append *append, const struct libmq_error *failure)
{
    struct enrolment *enrolment = (struct enrolment *)append->lane;
    struct lmq_share *share = enrolment->share;
    share->seats[0].enrolled = share->seats[0].enrolled && !failure;
    share->users--;
    lmq_share_release(share);
    free(append);
    free(enrolment);
}

void lmq_offsets_enrol(struct lmq_offsets *offsets, struct lmq_share *share)
{
    if (share->seat_count == 0 || share->seats[0].committing > 0 || share->forgotten ||
        lmq_share_is_stored(share) ||
        !lmq_log_has_reserved_room(offsets->journal->log, (int64_t)lmq_commit_bytes(share, NULL)))
        return;
    struct enrolment *enrolment = malloc(sizeof *enrolment);
    if (!enrolment)
        return;
    *enrolment = (struct enrolment){{.log = offsets->journal->log, .settled = on_enrolled}, share};
    struct packer packer = {.lane = &enrolment->lane,
                            .expected_bytes = lmq_commit_bytes(share, NULL)};
    if (!pack(&packer, &(struct lmq_new_commit){.share = share, .offset = LMQ_ENROLMENT})) {
        free(enrolment);
        return;
    }
    share->users++;
    share->seats[0].enrolled = true;
    close_batch(&packer);
    lmq_writer_kick(offsets->journal->log);
}

bool lmq_offsets_disown(const struct lmq_offsets *offsets, const struct libmq_message *message)
{
    char name[LIBMQ_MAX_GROUP_NAME + 1];
    struct lmq_commit commit;
    if (lmq_commit_decode(message, name, &commit) != 0)
        return false;
    const struct lmq_group *group = lmq_table_find(&offsets->groups.by_name, name);
    return !group || !lmq_table_find(&group->shares, lmq_id_text(&commit.topic).text);
}

static void on_starts_stored(struct lmq_commit_call *call)
{
    free(call->commits);
    free(call);
}

static bool lacks_start(const struct lmq_share *share, const struct lmq_seat *seat)
{
    return !share->transient && !share->forgotten && seat->initial > 0 &&
           seat->committed == LIBMQ_OFFSET_NONE && seat->committing == 0;
}

/* Once a group has a commit, it reads any partition without one from the earliest record. So the
 * ends at which it started are committed with its first. If that fails, it only reads more. */
static void store_starts(struct lmq_offsets *offsets, struct lmq_group *group)
{
    struct lmq_commit_call *call = calloc(1, sizeof *call);
    size_t capacity = 0;
    group->has_unstored_starts = false;
    if (!call)
        return;
    for (size_t i = 0; i < group->shares.count; i++) {
        struct lmq_share *share = group->shares.rows[i].item;
        for (size_t k = 0; k < share->seat_count; k++)
            if (lacks_start(share, &share->seats[k]) &&
                lmq_grow(&call->commits, &capacity, call->count + 1, sizeof *call->commits))
                call->commits[call->count++] = (struct lmq_new_commit){
                    .share = share, .partition = (int32_t)k, .offset = share->seats[k].initial};
    }
    call->done = on_starts_stored;
    lmq_offsets_begin(offsets, call);
}

void lmq_offsets_apply(struct lmq_offsets *offsets, struct lmq_new_commit *commit)
{
    if (commit->share->forgotten)
        return;
    lmq_seat_commit(&commit->share->seats[commit->partition], commit->offset, commit->vouches,
                    commit->metadata);
    commit->metadata = NULL;
    commit->share->group->commits++;
    offsets->committed(offsets, commit->share, commit->partition);
    if (commit->share->group->has_unstored_starts && !commit->share->transient)
        store_starts(offsets, commit->share->group);
}

static void end_call(struct lmq_commit_call *call)
{
    if (!call->is_packed || call->lane.unsettled > 0)
        return;
    for (size_t i = 0; i < call->count; i++) {
        struct lmq_new_commit *commit = &call->commits[i];
        free(commit->metadata);
        if (--commit->share->users == 0)
            lmq_share_release(commit->share);
    }
    call->done(call);
}

static void on_commit_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    struct lmq_commit_call *call = (struct lmq_commit_call *)append->lane;
    struct lmq_new_commit *commit = call->commits + ((struct packed *)append)->first;
    for (int32_t left = append->batch.count; left > 0; commit++) {
        struct lmq_seat *seat = &commit->share->seats[commit->partition];
        if (commit->share->transient)
            continue;
        left--;
        if (!failure)
            lmq_offsets_apply(call->offsets, commit);
        if (seat->latest == commit)
            seat->latest = NULL;
        if (--seat->committing == 0 && !seat->owner)
            lmq_seat_hand_over(seat);
    }
    if (failure && call->failure.code != LIBMQ_EUNKNOWN)
        call->failure = *failure;
    free(append);
    end_call(call);
}

static bool deletes(const struct lmq_commit_call *call)
{
    return call->count > 0 && call->commits[0].offset == LIBMQ_OFFSET_NONE;
}

/* Deleting is the way out of a lack of room, so it may take all but what the rewrite will need. */
static bool has_room_for(const struct lmq_commit_call *call, int64_t bytes)
{
    const struct lmq_log *log = call->offsets->journal->log;
    const int64_t for_rewrite = lmq_segment_cost(log->settings.segment_bytes);
    return lmq_log_has_reserved_room(log, bytes) ||
           (deletes(call) &&
            (lmq_log_is_within_caps(log, bytes + for_rewrite) || !lmq_log_is_within_caps(log, 0)));
}

static void refuse(struct lmq_commit_call *call)
{
    /* The last segment may hold outdated commits, and no write will come to finish it. */
    if (lmq_log_last(call->offsets->journal->log)->summary.end.position > 0)
        lmq_writer_ask_roll(call->offsets->journal->log);
    lmq_error_set(&call->failure, LIBMQ_EFULL,
                  "commits have taken all the room that the store's cap leaves them; trim a topic "
                  "or delete a group");
}

static void pack_call(struct lmq_offsets *offsets, struct lmq_commit_call *call)
{
    struct packer packer = {.lane = &call->lane};
    call->offsets = offsets;
    call->failure.code = 0;
    for (size_t i = 0; i < call->count; i++) {
        struct lmq_share *share = call->commits[i].share;
        share->users++;
        packer.expected_bytes +=
            share->transient ? 0 : lmq_commit_bytes(share, call->commits[i].metadata);
    }
    call->lane = (struct lmq_lane){.log = offsets->journal->log, .settled = on_commit_settled};
    call->needs_disk = packer.expected_bytes > 0;
    if (call->needs_disk && offsets->journal->log->problem)
        lmq_log_fail(offsets->journal->log, &call->failure);
    else if (call->needs_disk && !has_room_for(call, (int64_t)packer.expected_bytes))
        refuse(call);
    for (size_t i = 0; i < call->count && call->failure.code == 0; i++) {
        const struct lmq_new_commit *commit = &call->commits[i];
        struct lmq_seat *seat = &commit->share->seats[commit->partition];
        if (commit->share->transient) {
            packer.count++;
        } else if (pack(&packer, commit)) {
            seat->committing++;
            seat->latest = commit;
        } else {
            lmq_error_set(&call->failure, LIBMQ_ENOMEM, "out of memory");
        }
    }
    close_batch(&packer);
    /* By the time that the disk is done, these seats may have moved on, or changed hands. */
    for (size_t i = 0; i < call->count && call->failure.code == 0; i++)
        if (call->commits[i].share->transient)
            lmq_offsets_apply(offsets, &call->commits[i]);
    call->is_packed = true;
}

void lmq_offsets_begin(struct lmq_offsets *offsets, struct lmq_commit_call *call)
{
    pack_call(offsets, call);
    if (call->needs_disk)
        lmq_writer_kick(offsets->journal->log);
    end_call(call);
}

static void on_waited_call_done(struct lmq_commit_call *call)
{
    struct waited_call *waited = (struct waited_call *)call;
    waited->is_done = true;
    pthread_cond_signal(&waited->cond);
}

int lmq_offsets_commit(struct lmq_offsets *offsets, struct lmq_new_commit *commits, size_t count,
                       struct libmq_error *err)
{
    struct waited_call waited = {
        .call = {.commits = commits, .count = count, .done = on_waited_call_done}};
    lmq_cond_init(&waited.cond);
    pack_call(offsets, &waited.call);
    end_call(&waited.call);
    if (!waited.is_done)
        lmq_writer_drive(&waited.call.lane);
    while (!waited.is_done)
        lmq_engine_wait(offsets->journal->log->engine, &waited.cond, LMQ_NEVER);
    pthread_cond_destroy(&waited.cond);
    if (waited.call.needs_disk && waited.call.failure.code != LIBMQ_EFULL) {
        struct lmq_log *log = offsets->journal->log;
        if (deletes(&waited.call) && !lmq_log_has_reserved_room(log, log->settings.segment_bytes))
            lmq_log_clean(log, NULL);
        else
            lmq_log_keep_up(log);
    }
    return waited.call.failure.code == 0 ? 0 : lmq_error_copy(err, &waited.call.failure);
}
