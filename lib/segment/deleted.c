/* Freeing the blocks of deleted segments.
 *
 * A segment that a slice holds for too long is emptied, since nothing else frees a file from which
 * a blocked thread is sending. That drops its pages whole, so those that a socket still holds stay
 * as they are. */
#include "segment/private.h"

/* A read releases its segment within this time, so only a slice holds one for longer. */
#define READ_MS 100
#define POLL_MS 20

int lmq_deletion_begin(struct lmq_io *io, const char *path)
{
    return io->size(io, path) > io->folio_bytes ? io->open(io, path, LMQ_OPEN_UPDATE) : -1;
}

void lmq_deletion_finish(struct lmq_io *io, struct lmq_space *space,
                         const struct lmq_account *topic, int fd)
{
    if (fd < 0)
        return;
    /* A cut inside a folio would zero bytes that a socket may still hold. */
    const int64_t unit = io->folio_bytes;
    int64_t size = io->reach(io, fd) == LMQ_REACH_OURS ? io->length(io, fd) : 0;
    while (size > unit) {
        const struct lmq_throttle_step step = lmq_throttle_begin(space);
        size = (size - 1) / unit * unit;
        if (io->truncate(io, fd, size) != 0)
            break;
        lmq_throttle_end(space, topic, step, unit / 2);
    }
    io->close(io, fd);
}

static int64_t age_ms(const struct lmq_disk *disk, const struct lmq_segment *segment)
{
    return (lmq_now_ns(disk->runtime) - segment->deleted_ns) / LMQ_NS_PER_MS;
}

static void empty_file(struct lmq_io *io, struct lmq_segment *segment)
{
    const int fd = lmq_segment_pin_if_open(segment);
    if (fd < 0)
        return;
    /* A file that has another hard link belongs to whoever made that link. */
    if (io->reach(io, fd) != LMQ_REACH_NAMED) {
        atomic_store(&segment->expired, true);
        io->truncate(io, fd, 0);
    }
    lmq_segment_unpin(segment);
}

LMQ_MAY_UNLOCK static void free_segment(struct lmq_disk *disk, struct lmq_segment *segment,
                                        bool expires)
{
    /* The blocks count until they are free, which is after the segment's struct has gone. */
    lmq_list_remove(&segment->charge.link);
    struct lmq_charge charge = segment->charge;
    lmq_list_push(&disk->closing, &charge.link);
    lmq_unlock(disk->runtime);
    if (expires)
        empty_file(disk->io, segment);
    const int fd = segment->deleting_fd;
    segment->deleting_fd = -1;
    lmq_segment_drop(segment);
    lmq_deletion_finish(disk->io, disk->space, charge.topic, fd);
    lmq_lock(disk->runtime);
    lmq_list_remove(&charge.link);
    lmq_space_add(disk->space, charge.topic, -charge.cost);
    if (lmq_space_is_near_cap(disk->space, charge.topic))
        lmq_space_ask_for_room(disk->space);
    lmq_account_drop(charge.topic);
}

static struct lmq_segment *first_to_free(const struct lmq_disk *disk)
{
    LMQ_LIST_EACH (segment, &disk->deleted, struct lmq_segment, charge.link)
        if (!lmq_segment_is_shared(segment) || age_ms(disk, segment) >= disk->slice_timeout_ms)
            return segment;
    return NULL;
}

LMQ_MAY_UNLOCK static void reap(struct lmq_task *task)
{
    struct lmq_disk *disk = LMQ_OWNER(task, struct lmq_disk, reaper);
    for (struct lmq_segment *segment; (segment = first_to_free(disk));)
        free_segment(disk, segment, lmq_segment_is_shared(segment));
    if (disk->deleted.first && disk->frees_deleted)
        lmq_task_post_background(disk->runtime, task, lmq_disk_is_freeing(disk) ? 1 : POLL_MS);
    lmq_space_ask_for_room(disk->space);
    lmq_space_wake(disk->space);
}

void lmq_disk_add_deleted(struct lmq_disk *disk, struct lmq_account *topic,
                          struct lmq_segment *segment)
{
    segment->charge.topic = lmq_account_hold(topic);
    segment->deleted_ns = lmq_now_ns(disk->runtime);
    if (!lmq_space_is_capped(disk->space, topic) || !disk->frees_deleted ||
        !lmq_segment_is_shared(segment)) {
        free_segment(disk, segment, false);
        return;
    }
    lmq_list_push(&disk->deleted, &segment->charge.link);
    lmq_task_post_background(disk->runtime, &disk->reaper, 1);
}

void lmq_disk_start_freeing(struct lmq_disk *disk)
{
    disk->reaper.run = reap;
    disk->frees_deleted = true;
}

void lmq_disk_stop_freeing(struct lmq_disk *disk)
{
    disk->frees_deleted = false;
    lmq_task_cancel(disk->runtime, &disk->reaper);
    while (disk->deleted.first)
        free_segment(disk, LMQ_LIST_FIRST(&disk->deleted, struct lmq_segment, charge.link), false);
}

bool lmq_disk_is_freeing(const struct lmq_disk *disk)
{
    const struct lmq_segment *latest =
        LMQ_OWNER(disk->deleted.last, struct lmq_segment, charge.link);
    return (latest && age_ms(disk, latest) < READ_MS) || disk->closing.first;
}

static int64_t cost_in(const struct lmq_list *charges, const struct lmq_account *topic)
{
    int64_t cost = 0;
    LMQ_LIST_EACH (charge, charges, struct lmq_charge, link)
        cost += !topic || charge->topic == topic ? charge->cost : 0;
    return cost;
}

int64_t lmq_disk_deleted_bytes(const struct lmq_disk *disk, const struct lmq_account *account)
{
    const struct lmq_account *topic = account == lmq_space_account(disk->space) ? NULL : account;
    return cost_in(&disk->deleted, topic) + cost_in(&disk->closing, topic);
}
