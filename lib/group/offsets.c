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

/* A call that waits for its commits. */
struct call {
    struct lmq_lane lane;
    const struct lmq_new_commit *commits;
    pthread_cond_t *cond;
    struct libmq_error *err;
    int rc;
};

static size_t bytes_of(const struct lmq_share *share)
{
    return COMMIT_BYTES + strlen(share->group->name);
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

static bool pack(struct packer *packer, const struct lmq_new_commit *commit)
{
    const struct lmq_share *share = commit->share;
    struct lmq_commit_record encoded;
    lmq_commit_encode(
        share->group->name,
        &(struct lmq_commit){share->topic, commit->partition, commit->offset, commit->vouches},
        &encoded);
    if (!add_record(packer, &encoded.record)) {
        close_batch(packer);
        packer->failed =
            packer->failed || !open_batch(packer) || !add_record(packer, &encoded.record);
    }
    packer->count++;
    packer->expected_bytes -= bytes_of(share);
    return !packer->failed;
}

/* A seat with a commit on its way is left out: that commit lies past the trim, and if it fails, so
 * does the snapshot that is queued behind it. */
static bool is_live(const struct lmq_seat *seat)
{
    return seat->committed != LIBMQ_OFFSET_NONE && seat->committing == 0;
}

static void measure_share(void *context, struct lmq_share *share)
{
    for (size_t i = 0; i < share->seat_count; i++)
        *(size_t *)context += is_live(&share->seats[i]) ? bytes_of(share) : 0;
}

static void pack_share(void *context, struct lmq_share *share)
{
    for (size_t i = 0; i < share->seat_count; i++) {
        const struct lmq_seat *seat = &share->seats[i];
        if (is_live(seat))
            pack(context,
                 &(struct lmq_new_commit){share, (int32_t)i, seat->committed, seat->vouches});
    }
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
    close_batch(&packer);
    offsets->snapshot.failed |= packer.failed;
    end_snapshot(offsets);
    lmq_writer_kick(offsets->log);
}

static void on_commit_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    struct call *call = LMQ_OWNER(append->lane, struct call, lane);
    const struct lmq_new_commit *commits = call->commits + ((struct packed *)append)->first;
    for (int32_t i = 0; i < append->batch.count; i++) {
        struct lmq_seat *seat = &commits[i].share->seats[commits[i].partition];
        seat->committing--;
        if (!failure && !commits[i].share->forgotten) {
            seat->committed = commits[i].offset;
            seat->vouches = commits[i].vouches;
        }
    }
    if (failure && call->rc != LIBMQ_EUNKNOWN)
        call->rc = lmq_error_copy(call->err, failure);
    free(append);
    pthread_cond_signal(call->cond);
}

int lmq_offsets_commit(struct lmq_offsets *offsets, const struct lmq_new_commit *commits,
                       size_t count, pthread_cond_t *cond, struct libmq_error *err)
{
    if (offsets->log->problem)
        return lmq_log_fail(offsets->log, err);
    struct call call = {
        .lane = {.log = offsets->log, .settled = on_commit_settled},
        .commits = commits,
        .cond = cond,
        .err = err,
    };
    struct packer packer = {.lane = &call.lane};
    for (size_t i = 0; i < count; i++)
        packer.expected_bytes += bytes_of(commits[i].share);
    for (size_t i = 0; i < count && pack(&packer, &commits[i]); i++)
        commits[i].share->seats[commits[i].partition].committing++;
    close_batch(&packer);

    lmq_writer_drive(&call.lane);
    while (call.lane.unsettled > 0)
        lmq_engine_wait(offsets->log->engine, cond, LMQ_NEVER);
    if (call.rc == 0 && packer.failed)
        return lmq_fail_memory(err);
    if (call.rc == 0)
        shrink_if_due(offsets);
    return call.rc;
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

static void forget_share(void *context, struct lmq_share *share)
{
    (void)context;
    lmq_share_forget(share);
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
    lmq_groups_visit(&offsets->groups, forget_share, NULL);
    lmq_unlock(engine);
    const int rc = lmq_log_close(offsets->log, err);
    lmq_log_free(offsets->log);
    offsets->log = NULL;
    return rc;
}
