/* An entry is a job that a queue tracks individually. Entries are named by handle, which is half
 * the size of a pointer and never 0. An entry's memory is all reserved when it is made, so no later
 * step can fail. A bucket has an entry too, which stands for its first job. */
#ifndef LMQ_QUEUE_ENTRIES_H
#define LMQ_QUEUE_ENTRIES_H

#include "base/bytes.h"
#include "format/queue.h"
#include "queue/notes.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LMQ_ENTRIES_PER_PAGE 256
#define LMQ_BODY_PENDING (-1)
/* A small record has at most so many bits in its size. A bucket may hold a copy of it. */
#define LMQ_SMALL_BULK 10
#define LMQ_LEAST_WEIGHT 256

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
    LMQ_JOB_BUCKET,
    LMQ_JOB_STATES
};

/* A job's record in memory, as lmq_body_store() encodes it. */
struct lmq_cached_body {
    uint32_t size;
    uint8_t data[];
};

struct lmq_job_entry {
    int64_t offset;
    union {
        int64_t due;  /* or when it became ready; or, while it is out, when it was claimed */
        char *reason; /* while it is dead; may be NULL */
    };
    int64_t expires; /* or 0 */
    int64_t body;    /* once it is moved, the journal's offset after that record; else 0 */
    union {
        struct lmq_cached_body *cached; /* may be NULL */
        int64_t bucket; /* its number, in a bucket's entry. In a copy: the bucket it is in, or 0 */
    };
    int32_t partition;
    uint32_t key;
    union {
        lmq_job_handle next;
        uint32_t heap_index; /* while it is delayed, or a bucket */
    };
    lmq_job_handle next_unsaved;
    uint16_t attempts;
    uint16_t excused; /* attempts that do not count towards `max_attempts` */
    uint8_t state : 7;
    /* It is stored as delayed even once it is lined up. An open lines up such jobs by their due
     * times, and those that are stored as ready by their offsets. */
    bool keeps_turn : 1;
    uint8_t bulk; /* the number of bits in its record's size */
    union {
        uint8_t crashes; /* in a row, while it was out */
        uint8_t death;   /* while it is dead or finished */
    };
    uint8_t priority : 4;
    bool is_unsaved : 1;
    bool is_stored : 1;
    bool has_key : 1;  /* it is the one of its key that may be out */
    bool is_dated : 1; /* it is stored as delayed until a time of the calendar */
};

/* Where a job's record is. */
struct lmq_job_place {
    int64_t body;
    int64_t offset;
    int32_t partition;
    lmq_job_handle handle;
};

/* Entries in order, linked through `next`. */
struct lmq_line {
    lmq_job_handle first;
    lmq_job_handle last;
};

/* Delayed entries and buckets, the soonest first. */
struct lmq_job_heap {
    lmq_job_handle *handles;
    size_t size;
    size_t capacity;
};

struct lmq_job_entries {
    struct lmq_job_entry **pages;
    size_t page_capacity;
    lmq_job_handle last; /* the highest handle that was ever given out */
    lmq_job_handle free;
    struct lmq_job_heap heaps[LMQ_PRIORITIES];
    int64_t counts[LMQ_JOB_STATES];
    int64_t dated_count;
    int64_t delayed_bytes; /* the sum of lmq_job_entry_weight() over the delayed entries */
    int64_t cached_bytes;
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

/* About the most memory that a delayed entry takes while it is paged out or in. */
static inline int64_t lmq_job_entry_weight(const struct lmq_job_entry *entry)
{
    const int64_t body = entry->bulk <= LMQ_SMALL_BULK ? INT64_C(1) << entry->bulk : 0;
    return LMQ_MAX(LMQ_LEAST_WEIGHT / 2 + body, LMQ_LEAST_WEIGHT);
}

/* Whether the entry is that of a record which the queue has yet to finish with. */
static inline bool lmq_job_entry_is_live(const struct lmq_job_entry *entry)
{
    return entry->state != LMQ_JOB_FREE && entry->state != LMQ_JOB_FINISHED &&
           entry->state != LMQ_JOB_BUCKET;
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

/* Sorts places into the order of their logs, for qsort(). */
int lmq_job_place_compare(const void *one, const void *other);

/* A job that is due may have to wait to be lined up. This makes a copy of it show as ready. */
static inline void lmq_job_entry_show_due(struct lmq_job_entry *copy, int64_t now)
{
    if (copy->state == LMQ_JOB_DELAYED && copy->due < now)
        copy->state = LMQ_JOB_BLOCKED;
}

/* Makes an entry in the state LMQ_JOB_FINISHED. Returns 0 if there is no memory. */
lmq_job_handle lmq_job_entry_new(struct lmq_job_entries *entries, int32_t partition,
                                 int64_t offset);
void lmq_job_entry_set_state(struct lmq_job_entries *entries, struct lmq_job_entry *entry,
                             enum lmq_job_entry_state state);
void lmq_job_entry_free(struct lmq_job_entries *entries, lmq_job_handle handle);
void lmq_job_entries_free(struct lmq_job_entries *entries);

static inline struct libmq_bytes lmq_job_entry_cached(const struct lmq_job_entry *entry)
{
    return (struct libmq_bytes){entry->cached->data, entry->cached->size};
}

/* Keeps the record with its entry, if there is memory for it. */
void lmq_job_entry_cache(struct lmq_job_entries *entries, struct lmq_job_entry *entry,
                         struct libmq_bytes body);

void lmq_line_push(const struct lmq_job_entries *entries, struct lmq_line *line,
                   lmq_job_handle handle);
void lmq_line_push_front(const struct lmq_job_entries *entries, struct lmq_line *line,
                         lmq_job_handle handle);

/* Moves all of `more` to the end. */
void lmq_line_join(const struct lmq_job_entries *entries, struct lmq_line *line,
                   struct lmq_line *more);

/* Returns 0 if the line is empty. */
lmq_job_handle lmq_line_pop(const struct lmq_job_entries *entries, struct lmq_line *line);

/* Searches from the start, and returns whether the entry was there. */
bool lmq_line_remove(const struct lmq_job_entries *entries, struct lmq_line *line,
                     lmq_job_handle handle);

/* ---- heap.c. An entry is in the heap of its priority. ---- */

/* The order of the heaps. Jobs that are due together go by their offsets. */
static inline bool lmq_job_entry_is_sooner(const struct lmq_job_entry *a,
                                           const struct lmq_job_entry *b)
{
    if (a->due != b->due)
        return a->due < b->due;
    return a->offset != b->offset ? a->offset < b->offset : a->partition < b->partition;
}

/* Makes room for every entry that there is now. Call it when making an entry that may ever be
 * delayed. Returns false if there is no memory. */
bool lmq_heap_reserve(struct lmq_job_entries *entries, uint8_t priority);

void lmq_heap_push(struct lmq_job_entries *entries, lmq_job_handle handle);

/* Returns whether the entry was in its heap. */
bool lmq_heap_remove(struct lmq_job_entries *entries, lmq_job_handle handle);

/* Returns 0 if the heap is empty. */
static inline lmq_job_handle lmq_heap_first(const struct lmq_job_entries *entries, int priority)
{
    return entries->heaps[priority].size > 0 ? entries->heaps[priority].handles[0] : 0;
}

/* Puts the heaps in order again, after some due times have changed. */
void lmq_heaps_rebuild(struct lmq_job_entries *entries);

#endif
