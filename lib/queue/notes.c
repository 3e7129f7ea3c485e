#include "queue/notes.h"

#include <stdlib.h>
#include <string.h>

static struct lmq_job_note *look_up(const struct lmq_map *map, uint64_t key)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are addresses. */
    return (struct lmq_job_note *)(uintptr_t)lmq_map_get(map, key);
}

const struct lmq_job_note *lmq_note_of(const struct lmq_job_notes *notes,
                                       const struct lmq_job_entry *entry)
{
    return look_up(&notes->by_entry, (uintptr_t)entry);
}

const struct lmq_job_note *lmq_note_with_id(const struct lmq_job_notes *notes, uint64_t id)
{
    return look_up(&notes->by_id, id);
}

static struct lmq_job_note *make(struct lmq_job_notes *notes, const struct lmq_job_entry *entry)
{
    struct lmq_job_note *note = look_up(&notes->by_entry, (uintptr_t)entry);
    if (note || !lmq_map_reserve(&notes->by_entry) || !(note = malloc(sizeof *note)))
        return note;
    *note = (struct lmq_job_note){.entry = entry};
    lmq_map_set(&notes->by_entry, (uintptr_t)entry, (uintptr_t)note);
    return note;
}

bool lmq_note_set_id(struct lmq_job_notes *notes, const struct lmq_job_entry *entry,
                     uint32_t handle, uint64_t id)
{
    struct lmq_job_note *note = lmq_map_reserve(&notes->by_id) ? make(notes, entry) : NULL;
    if (!note)
        return false;
    note->id = id;
    note->handle = handle;
    note->same_id = look_up(&notes->by_id, id);
    lmq_map_set(&notes->by_id, id, (uintptr_t)note);
    return true;
}

bool lmq_note_set_failure(struct lmq_job_notes *notes, const struct lmq_job_entry *entry,
                          uint8_t cause, struct libmq_bytes reason)
{
    struct lmq_job_note *note = make(notes, entry);
    if (!note)
        return false;
    free(note->reason);
    note->reason = reason.size > 0 ? strndup(reason.data, reason.size) : NULL;
    note->cause = cause;
    note->has_failed = true;
    return reason.size == 0 || note->reason;
}

void lmq_note_clear_failure(struct lmq_job_notes *notes, const struct lmq_job_entry *entry)
{
    struct lmq_job_note *note = look_up(&notes->by_entry, (uintptr_t)entry);
    if (!note || !note->id) {
        lmq_note_remove(notes, entry);
        return;
    }
    free(note->reason);
    note->reason = NULL;
    note->has_failed = false;
}

static void release_id(struct lmq_job_notes *notes, const struct lmq_job_note *note)
{
    struct lmq_job_note *before = look_up(&notes->by_id, note->id);
    if (before == note) {
        lmq_map_set(&notes->by_id, note->id, (uintptr_t)note->same_id);
        return;
    }
    while (before->same_id != note)
        before = before->same_id;
    before->same_id = note->same_id;
}

void lmq_note_remove(struct lmq_job_notes *notes, const struct lmq_job_entry *entry)
{
    struct lmq_job_note *note = look_up(&notes->by_entry, (uintptr_t)entry);
    if (!note)
        return;
    if (note->id)
        release_id(notes, note);
    lmq_map_set(&notes->by_entry, (uintptr_t)entry, 0);
    free(note->reason);
    free(note);
}

void lmq_job_notes_free(struct lmq_job_notes *notes)
{
    lmq_map_free(&notes->by_entry);
    lmq_map_free(&notes->by_id);
}
