#include "group/offsets.h"

#include "format/commit.h"
#include "log/files.h"
#include "log/load.h"

#include <stdlib.h>

#define SEGMENT_BYTES (256 * LMQ_KIB)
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
    pthread_cond_t *cond;
    bool is_done;
};

static size_t bytes_of(const struct lmq_share *share, const char *metadata)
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

static void pack_record(struct packer *packer, const char *group, const struct lmq_commit *commit)
{
    struct lmq_commit_record encoded;
    lmq_commit_encode(group, commit, &encoded);
    if (!add_record(packer, &encoded.record)) {
        close_batch(packer);
        packer->failed =
            packer->failed || !open_batch(packer) || !add_record(packer, &encoded.record);
    }
}

static bool pack(struct packer *packer, const struct lmq_new_commit *commit)
{
    const struct lmq_share *share = commit->share;
    pack_record(
        packer, share->group->name,
        &(struct lmq_commit){share->topic,
                             commit->partition,
                             commit->offset,
                             commit->vouches,
                             {commit->metadata, commit->metadata ? strlen(commit->metadata) : 0}});
    packer->count++;
    packer->expected_bytes -= bytes_of(share, commit->metadata);
    return !packer->failed;
}

/* A seat with a commit on its way is left out: that commit lies past the trim, and if it fails, so
 * does the snapshot that is queued behind it. */
static bool is_live(const struct lmq_share *share, const struct lmq_seat *seat)
{
    return !share->transient && seat->committed != LIBMQ_OFFSET_NONE && seat->committing == 0;
}

static void measure_share(void *context, struct lmq_share *share)
{
    for (size_t i = 0; i < share->seat_count; i++)
        *(size_t *)context +=
            is_live(share, &share->seats[i]) ? bytes_of(share, share->seats[i].metadata) : 0;
}

static void pack_share(void *context, struct lmq_share *share)
{
    for (size_t i = 0; i < share->seat_count; i++) {
        const struct lmq_seat *seat = &share->seats[i];
        if (is_live(share, seat))
            pack(context, &(struct lmq_new_commit){share, (int32_t)i, seat->committed,
                                                   seat->vouches, seat->metadata});
    }
}

/* With nothing in it, a snapshot would not wait for the commits that it left out. So it deletes a
 * commit that cannot exist, on a topic with no id. */
static void pack_placeholder(struct packer *packer)
{
    packer->expected_bytes = COMMIT_BYTES + sizeof LMQ_OFFSETS_TOPIC;
    pack_record(packer, LMQ_OFFSETS_TOPIC, &(struct lmq_commit){.offset = LIBMQ_OFFSET_NONE});
}

static size_t measure(struct lmq_offsets *offsets)
{
    size_t bytes = 0;
    lmq_groups_visit(&offsets->groups, measure_share, &bytes);
    offsets->live_bytes = (int64_t)bytes;
    return bytes;
}

static void run_trim(struct lmq_job *job)
{
    struct lmq_offsets *offsets = LMQ_OWNER(job, struct lmq_offsets, trim);
    struct lmq_engine *engine = offsets->log->engine;
    const int64_t offset = offsets->trim_to;
    struct libmq_error failure;
    lmq_unlock(engine);
    const int rc = lmq_log_trim(offsets->log, offset, &failure);
    lmq_lock(engine);
    if (rc != 0)
        lmq_notice(engine, LIBMQ_LOG_WARNING, "cannot delete old commits: %s", failure.message);
    offsets->shrinking = false;
}

static void end_snapshot(struct lmq_offsets *offsets)
{
    if (offsets->snapshot.unsettled > 0)
        return;
    if (offsets->snapshot.failed)
        offsets->shrinking = false;
    else
        lmq_engine_post_chore(offsets->log->engine, &offsets->trim, 0);
}

static void on_snapshot_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    (void)failure;
    struct lmq_offsets *offsets = LMQ_OWNER(append->lane, struct lmq_offsets, snapshot);
    free(append);
    end_snapshot(offsets);
}

static void shrink_if_due(struct lmq_offsets *offsets)
{
    if (offsets->shrinking ||
        lmq_log_bytes(offsets->log) <= 2 * (offsets->live_bytes + SEGMENT_BYTES))
        return;
    struct packer packer = {.lane = &offsets->snapshot, .expected_bytes = measure(offsets)};
    offsets->shrinking = true;
    offsets->trim_to = offsets->log->visible.offset;
    offsets->snapshot.failed = false;
    lmq_groups_visit(&offsets->groups, pack_share, &packer);
    if (packer.count == 0)
        pack_placeholder(&packer);
    close_batch(&packer);
    offsets->snapshot.failed |= packer.failed;
    end_snapshot(offsets);
    lmq_writer_kick(offsets->log);
}

static void apply(struct lmq_new_commit *commit)
{
    if (commit->share->forgotten)
        return;
    lmq_seat_commit(&commit->share->seats[commit->partition], commit->offset, commit->vouches,
                    commit->metadata);
    commit->metadata = NULL;
    commit->share->group->commits++;
}

static void end_call(struct lmq_commit_call *call)
{
    if (!call->is_packed || call->lane.unsettled > 0)
        return;
    if (call->failure.code == 0 && call->needs_disk)
        shrink_if_due(call->offsets);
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
            apply(commit);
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

static void pack_call(struct lmq_offsets *offsets, struct lmq_commit_call *call)
{
    struct packer packer = {.lane = &call->lane};
    call->offsets = offsets;
    call->failure.code = 0;
    for (size_t i = 0; i < call->count; i++) {
        struct lmq_share *share = call->commits[i].share;
        share->users++;
        packer.expected_bytes += share->transient ? 0 : bytes_of(share, call->commits[i].metadata);
    }
    call->lane = (struct lmq_lane){.log = offsets->log, .settled = on_commit_settled};
    call->needs_disk = packer.expected_bytes > 0;
    if (call->needs_disk && offsets->log->problem)
        lmq_log_fail(offsets->log, &call->failure);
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
            apply(&call->commits[i]);
    call->is_packed = true;
}

void lmq_offsets_begin(struct lmq_offsets *offsets, struct lmq_commit_call *call)
{
    pack_call(offsets, call);
    if (call->needs_disk)
        lmq_writer_kick(offsets->log);
    end_call(call);
}

static void on_waited_call_done(struct lmq_commit_call *call)
{
    struct waited_call *waited = (struct waited_call *)call;
    waited->is_done = true;
    pthread_cond_signal(waited->cond);
}

int lmq_offsets_commit(struct lmq_offsets *offsets, struct lmq_new_commit *commits, size_t count,
                       pthread_cond_t *cond, struct libmq_error *err)
{
    struct waited_call waited = {
        .call = {.commits = commits, .count = count, .done = on_waited_call_done}, .cond = cond};
    pack_call(offsets, &waited.call);
    end_call(&waited.call);
    if (!waited.is_done)
        lmq_writer_drive(&waited.call.lane);
    while (!waited.is_done)
        lmq_engine_wait(offsets->log->engine, cond, LMQ_NEVER);
    return waited.call.failure.code == 0 ? 0 : lmq_error_copy(err, &waited.call.failure);
}

int lmq_offsets_open(struct lmq_offsets *offsets, struct lmq_engine *engine,
                     const struct lmq_id *store, bool create, struct libmq_error *err)
{
    struct lmq_log *log = lmq_log_new(engine, LMQ_OFFSETS_TOPIC, &(struct lmq_identity){*store, 0});
    if (!log)
        return lmq_fail_memory(err);
    log->settings = (struct lmq_log_settings){
        .durable = true, .segment_bytes = SEGMENT_BYTES, .segment_ms = INT64_MAX};
    offsets->log = offsets->snapshot.log = log;
    offsets->snapshot.settled = on_snapshot_settled;
    offsets->trim.run = run_trim;
    if (create)
        return lmq_log_create(log, 0, err);

    int rc = lmq_log_load(log, err);
    if (rc == 0)
        rc = lmq_offsets_replay(offsets, err);
    measure(offsets);
    return rc;
}

int lmq_offsets_follow(struct lmq_offsets *offsets, struct libmq_error *err)
{
    const int rc = lmq_log_follow(offsets->log, err);
    return rc != 0 ? rc : lmq_offsets_replay(offsets, err);
}

int lmq_offsets_close(struct lmq_offsets *offsets, struct libmq_error *err)
{
    if (!offsets->log)
        return 0;
    struct lmq_engine *engine = offsets->log->engine;
    lmq_lock(engine);
    lmq_engine_cancel_chore(engine, &offsets->trim);
    /* Else a series of short-lived processes would add snapshots, and never trim. */
    if (offsets->shrinking)
        run_trim(&offsets->trim);

    lmq_unlock(engine);
    const int rc = lmq_log_close(offsets->log, err);
    lmq_log_free(offsets->log);
    offsets->log = NULL;
    return rc;
}
