/* How cleaning gives way to appends. */
#include "space/private.h"

/* A rest lasts this many times as long as its step, up to a limit. */
#define REST_PER_STEP 24
#define MAX_REST_MS 50
/* How soon a rest notices that it should end. */
#define NAP_MS 2

struct lmq_disk_activity lmq_space_activity(const struct lmq_space *space)
{
    return space->activity;
}

void lmq_space_note_write(struct lmq_space *space, int64_t bytes)
{
    space->activity.writes++;
    space->activity.bytes_written += (uint64_t)bytes;
}

void lmq_space_note_sync_begun(struct lmq_space *space)
{
    space->activity.running_syncs++;
}

void lmq_space_note_sync_ended(struct lmq_space *space)
{
    space->activity.running_syncs--;
    space->activity.syncs++;
}

struct lmq_throttle_step lmq_throttle_begin(struct lmq_space *space)
{
    lmq_lock(space->runtime);
    const struct lmq_throttle_step step = {lmq_now_ns(space->runtime), space->activity};
    lmq_unlock(space->runtime);
    return step;
}

LMQ_LOCKED static bool may_rest(const struct lmq_space *space, const struct lmq_account *topic)
{
    return !lmq_runtime_is_closing(space->runtime) && !lmq_runtime_is_stepped(space->runtime) &&
           !space->reserve_is_short && !lmq_space_is_near_cap(space, topic);
}

void lmq_throttle_end(struct lmq_space *space, const struct lmq_account *topic,
                      struct lmq_throttle_step step, int64_t bytes)
{
    struct lmq_runtime *runtime = space->runtime;
    const int64_t ended = lmq_now_ns(runtime);
    const int64_t until =
        ended + LMQ_MIN((ended - step.began_ns) * REST_PER_STEP, MAX_REST_MS * LMQ_NS_PER_MS);
    lmq_lock(runtime);
    const bool met_a_sync =
        space->activity.syncs > step.before.syncs || space->activity.running_syncs > 0;
    while (met_a_sync && may_rest(space, topic) &&
           space->activity.bytes_written - step.before.bytes_written < (uint64_t)bytes &&
           lmq_now_ns(runtime) < until)
        lmq_wait_for_progress(runtime, LMQ_MIN(until, lmq_deadline(runtime, NAP_MS)));
    lmq_unlock(runtime);
}
