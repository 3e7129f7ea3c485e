/* A deleted segment keeps its blocks while anyone has it open, so under a cap it goes on counting.
 *
 * One that is held for too long is emptied: nothing else frees a file that a thread is blocked
 * sending from. That drops its pages whole, so those that a socket still holds stay as they are. */
#include "log/pace.h"

/* A read lets go within this time. What holds on longer is a slice. */
#define READ_MS 100
#define POLL_MS 20

static int64_t age_ms(const struct lmq_engine *engine, const struct lmq_segment *ghost)
{
    return (lmq_engine_ticks(engine) - ghost->deleted_at) / LMQ_NS_PER_MS;
}

static void let_go(struct lmq_engine *engine, struct lmq_segment *ghost, bool expires)
{
    /* The place that it keeps on the list lets its topic disown it meanwhile. */
    struct lmq_segment place = {.space = ghost->space, .cost = ghost->cost};
    lmq_list_remove(&ghost->haunt);
    lmq_list_push(&engine->cleaner.leaving, &place.haunt);
    lmq_unlock(engine);
    const int fd = expires ? lmq_segment_pin(ghost, "") : -1;
    /* If someone has linked the file elsewhere, it is theirs now. */
    if (fd >= 0 && engine->io->reach(engine->io, fd) != LMQ_REACH_NAMED) {
        atomic_store(&ghost->expired, true);
        engine->io->truncate(engine->io, fd, 0);
    }
    if (fd >= 0)
        lmq_segment_unpin(ghost);
    const int shredder = ghost->shredder;
    ghost->shredder = -1;
    lmq_segment_drop(ghost);
    lmq_shredder_close(engine, &place.space, shredder);
    lmq_lock(engine);
    lmq_list_remove(&place.haunt);
    lmq_space_add(engine, place.space, -place.cost, 0);
    if (lmq_space_is_pressed(place.space) || lmq_space_is_pressed(&engine->space))
        lmq_cleaner_relieve(engine);
}

static struct lmq_segment *first_to_go(const struct lmq_engine *engine)
{
    LMQ_LIST_EACH (ghost, &engine->cleaner.ghosts, struct lmq_segment, haunt)
        if (!lmq_segment_is_shared(ghost) ||
            age_ms(engine, ghost) >= engine->cleaner.slice_timeout_ms)
            return ghost;
    return NULL;
}

static void reap(struct lmq_job *job)
{
    struct lmq_engine *engine = LMQ_OWNER(job, struct lmq_engine, cleaner.reaper);
    for (struct lmq_segment *ghost; (ghost = first_to_go(engine));)
        let_go(engine, ghost, lmq_segment_is_shared(ghost));
    if (engine->cleaner.ghosts.first && engine->cleaner.running)
        lmq_engine_post_chore(engine, job, lmq_ghosts_are_leaving(engine) ? 1 : POLL_MS);
    lmq_cleaner_relieve(engine);
    lmq_space_wake(engine);
}

void lmq_ghosts_init(struct lmq_engine *engine)
{
    engine->cleaner.reaper.run = reap;
}

void lmq_ghost_add(struct lmq_engine *engine, struct lmq_space *topic, struct lmq_segment *segment,
                   int64_t cost)
{
    const bool is_capped = engine->space.cap > 0 || (topic && topic->cap > 0);
    segment->space = topic;
    segment->cost = cost;
    segment->deleted_at = lmq_engine_ticks(engine);
    if (!is_capped || !engine->cleaner.running || !lmq_segment_is_shared(segment)) {
        let_go(engine, segment, false);
        return;
    }
    lmq_list_push(&engine->cleaner.ghosts, &segment->haunt);
    lmq_engine_post_chore(engine, &engine->cleaner.reaper, 1);
}

bool lmq_ghosts_are_leaving(const struct lmq_engine *engine)
{
    const struct lmq_segment *latest =
        LMQ_OWNER(engine->cleaner.ghosts.last, struct lmq_segment, haunt);
    return (latest && age_ms(engine, latest) < READ_MS) || engine->cleaner.leaving.first;
}

static int64_t cost_in(const struct lmq_list *ghosts, const struct lmq_space *topic)
{
    int64_t cost = 0;
    LMQ_LIST_EACH (ghost, ghosts, struct lmq_segment, haunt)
        cost += !topic || ghost->space == topic ? ghost->cost : 0;
    return cost;
}

int64_t lmq_ghosts_cost(const struct lmq_engine *engine, const struct lmq_space *space)
{
    const struct lmq_space *topic = space == &engine->space ? NULL : space;
    return cost_in(&engine->cleaner.ghosts, topic) + cost_in(&engine->cleaner.leaving, topic);
}

static void disown(const struct lmq_list *ghosts, const struct lmq_space *topic)
{
    LMQ_LIST_EACH (ghost, ghosts, struct lmq_segment, haunt)
        if (ghost->space == topic)
            ghost->space = NULL;
}

void lmq_ghosts_disown(struct lmq_engine *engine, const struct lmq_space *topic)
{
    disown(&engine->cleaner.ghosts, topic);
    disown(&engine->cleaner.leaving, topic);
}

void lmq_ghosts_clear(struct lmq_engine *engine)
{
    lmq_engine_cancel_chore(engine, &engine->cleaner.reaper);
    while (engine->cleaner.ghosts.first)
        let_go(engine, LMQ_LIST_FIRST(&engine->cleaner.ghosts, struct lmq_segment, haunt), false);
}
