/* What only some entries need: why the last attempt failed, and a unique id. A note is kept beside
 * its entry, so that other entries stay small. */
#ifndef LMQ_QUEUE_NOTES_H
#define LMQ_QUEUE_NOTES_H

#include "base/map.h"

#include <libmq.h>

struct lmq_job_entry;

struct lmq_job_note {
    const struct lmq_job_entry *entry;
    uint64_t id;                  /* a hash; or 0 */
    struct lmq_job_note *same_id; /* the next with this id. A redriven job may share its id */
    char *reason;                 /* may be NULL */
    uint32_t handle;              /* of the entry, if it has an id */
    uint8_t cause;                /* an enum lmq_death */
    bool has_failed;
};

/* Zeroed memory is an empty set. */
struct lmq_job_notes {
    struct lmq_map by_entry;
    struct lmq_map by_id;
};

/* These return NULL if there is none. */
const struct lmq_job_note *lmq_note_of(const struct lmq_job_notes *notes,
                                       const struct lmq_job_entry *entry);
const struct lmq_job_note *lmq_note_with_id(const struct lmq_job_notes *notes, uint64_t id);

/* These return false if there is no memory. The entry must have no id yet. */
bool lmq_note_set_id(struct lmq_job_notes *notes, const struct lmq_job_entry *entry,
                     uint32_t handle, uint64_t id);
bool lmq_note_set_failure(struct lmq_job_notes *notes, const struct lmq_job_entry *entry,
                          uint8_t cause, struct libmq_bytes reason);

void lmq_note_clear_failure(struct lmq_job_notes *notes, const struct lmq_job_entry *entry);
void lmq_note_remove(struct lmq_job_notes *notes, const struct lmq_job_entry *entry);

/* Every note must have been removed. */
void lmq_job_notes_free(struct lmq_job_notes *notes);

#endif
