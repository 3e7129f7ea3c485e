/* An entry is a job that a queue tracks individually. Entries are named by handle, which is half
 * the size of a pointer and never 0. An entry's memory is all reserved when it is made, so no later
 * step can fail. */
#ifndef LMQ_QUEUE_ENTRIES_H
#define LMQ_QUEUE_ENTRIES_H

#include "queue/notes.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LMQ_ENTRIES_PER_PAGE 256
#define LMQ_BODY_PENDING (-1)

typedef uint32_t lmq_job_handle;

enum lmq_job_entry_state {
    LMQ_JOB_FREE,
    LMQ_JOB_READY,
    LMQ_JOB_BLOCKED, /* behind another of its key */
    LMQ_JOB_DELAYED,
    LMQ_JOB_LEASED,
    LMQ_JOB_IN_TRANSACTION, /* its ack waits for a commit */
    LMQ_JOB_DEAD,
    LMQ_JOB_SKIPPED,    /* a duplicate or a cancelled job, which its backlog must pass over */
    LMQ_JOB_BACKLOGGED, /* still counted in a backlog. The entry keeps its unique id */
    LMQ_JOB_FINISHED,   /* it is freed once its records are deleted */
    LMQ_JOB_STATES
};

struct lmq_job_entry {
    int64_t offset;
    union {
        int64_t due;  /* or when it became ready; or, while it is out, when it was claimed */
        char *reason; /* while it is dead; may be NULL */
    };
    int64_t expires; /* or 0 */
    int64_t body;    /* once it is moved, the journal's offset after that record; else 0 */
    int32_t partition;
    uint32_t key;
    union {
        lmq_job_handle next;
        uint32_t heap_index; /* while it is delayed */
    };
    lmq_job_handle next_unsaved;
    uint16_t attempts;
    uint16_t excused; /* attempts that do not count towards `max_attempts` */
    uint8_t state;
    uint8_t bulk; /* the number of bits in its record's size */
    union {
        uint8_t crashes; /* in a row, while it was out */
        uint8_t death;   /* while it is dead or finished */
    };
    uint8_t priority : 4;
    bool is_unsaved : 1;
    bool is_stored : 1;
    bool has_key : 1;  /* it is the one of its key that may be out */
    bool is_dated : 1; /* it is delayed until a time of the calendar */
};

/* Entries in order, linked through `next`. */
struct lmq_line {
    lmq_job_handle first;
    lmq_job_handle last;
};

struct lmq_job_entries {
    struct lmq_job_entry **pages;
    size_t page_capacity;
    lmq_job_handle last; /* the highest handle that was ever given out */
    lmq_job_handle free;
    lmq_job_handle *heap; /* of the delayed, soonest first; it has room for all */
    size_t heap_size;
    size_t heap_capacity;
    int64_t counts[LMQ_JOB_STATES];
    int64_t dated_count;
    struct lmq_job_notes notes;
};

static inline struct lmq_job_entry *lmq_job_entry_at(const struct lmq_job_entries *entries,
                                                     lmq_job_handle handle)
{
    return &entries
                ->pages[(handle - 1) / LMQ_ENTRIES_PER_PAGE][(handle - 1) % LMQ_ENTRIES_PER_PAGE];
}

static inline void lmq_job_entry_set_priority(struct lmq_job_entry *entry, uint8_t priority)
{
    entry->priority = priority & 0xfU;
}

/* Whether the entry marks a record that a backlog counts. */
static inline bool lmq_job_entry_is_in_backlog(const struct lmq_job_entry *entry)
{
    return entry->state == LMQ_JOB_SKIPPED || entry->state == LMQ_JOB_BACKLOGGED;
}

/* Whether the public calls show the job as ready. Its `due` is then when it became so. */
static inline bool lmq_job_entry_is_ready(const struct lmq_job_entry *entry)
{
    return entry->state == LMQ_JOB_READY || entry->state == LMQ_JOB_BLOCKED ||
           entry->state == LMQ_JOB_BACKLOGGED;
}

/* A copy can be used while the lock is released. Its `next` is the original's handle, and it has no
 * reason. The second call returns NULL if the job has finished since, or never had an entry. */
struct lmq_job_entry lmq_job_entry_copy(const struct lmq_job_entries *entries,
                                        lmq_job_handle handle);
const struct lmq_job_entry *lmq_job_entry_original(const struct lmq_job_entries *entries,
                                                   const struct lmq_job_entry *copy);

/* Makes an entry in the state LMQ_JOB_FINISHED. Returns 0 if there is no memory. */
lmq_job_handle lmq_job_entry_new(struct lmq_job_entries *entries, int32_t partition,
                                 int64_t offset);
void lmq_job_entry_set_state(struct lmq_job_entries *entries, struct lmq_job_entry *entry,
                             enum lmq_job_entry_state state);
void lmq_job_entry_free(struct lmq_job_entries *entries, lmq_job_handle handle);
void lmq_job_entries_free(struct lmq_job_entries *entries);

void lmq_line_push(const struct lmq_job_entries *entries, struct lmq_line *line,
                   lmq_job_handle handle);
void lmq_line_push_front(const struct lmq_job_entries *entries, struct lmq_line *line,
                         lmq_job_handle handle);

/* Moves all of `more` to the end. */
void lmq_line_join(const struct lmq_job_entries *entries, struct lmq_line *line,
                   struct lmq_line *more);

/* These return 0 if the line or heap is empty. */
lmq_job_handle lmq_line_pop(const struct lmq_job_entries *entries, struct lmq_line *line);
lmq_job_handle lmq_heap_pop(struct lmq_job_entries *entries);

void lmq_heap_push(struct lmq_job_entries *entries, lmq_job_handle handle);

/* Puts the heap in order again, after some due times have changed. */
void lmq_heap_rebuild(struct lmq_job_entries *entries);

/* These two return whether the entry was there. The first searches from the start. */
bool lmq_line_remove(const struct lmq_job_entries *entries, struct lmq_line *line,
                     lmq_job_handle handle);
bool lmq_heap_remove(struct lmq_job_entries *entries, lmq_job_handle handle);

/* Returns when the earliest delayed entry is due, or INT64_MAX if there is none. */
int64_t lmq_heap_due(const struct lmq_job_entries *entries);

#endif
