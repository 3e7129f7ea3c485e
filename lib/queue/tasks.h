/* The jobs that a queue keeps track of one by one. They are named by ticket, which is half the size
 * of a pointer and never 0. Once one exists, nothing that is done with it needs memory. */
#ifndef LMQ_QUEUE_TASKS_H
#define LMQ_QUEUE_TASKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LMQ_TASKS_PER_PAGE 256
#define LMQ_BODY_PENDING (-1)

typedef uint32_t lmq_ticket;

enum lmq_task_state {
    LMQ_TASK_FREE,
    LMQ_TASK_READY,
    LMQ_TASK_BLOCKED, /* behind another of its key */
    LMQ_TASK_DELAYED,
    LMQ_TASK_LEASED,
    LMQ_TASK_PLEDGED, /* to a transaction */
    LMQ_TASK_DEAD,
    LMQ_TASK_DUPLICATE, /* not a job, but a record that a backlog must pass over */
    LMQ_TASK_FINISHED,  /* it is freed once its records are deleted */
    LMQ_TASK_STATES
};

struct lmq_task {
    int64_t offset;
    union {
        int64_t due;  /* or, while it is out, the time of its claim */
        char *reason; /* while it is dead; may be NULL */
    };
    int64_t expires; /* or 0 */
    int64_t body;    /* once it is moved, the journal's offset after that record; else 0 */
    int32_t partition;
    uint32_t key;
    lmq_ticket next;
    lmq_ticket next_unsaved;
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

/* Tasks in order, linked through `next`. */
struct lmq_line {
    lmq_ticket first;
    lmq_ticket last;
};

struct lmq_tasks {
    struct lmq_task **pages;
    size_t page_capacity;
    lmq_ticket last; /* that was ever given out */
    lmq_ticket free;
    lmq_ticket *heap; /* of the delayed, soonest first; it has room for all */
    size_t heap_size;
    size_t heap_capacity;
    int64_t counts[LMQ_TASK_STATES];
    int64_t dated_count;
};

static inline struct lmq_task *lmq_task(const struct lmq_tasks *tasks, lmq_ticket ticket)
{
    return &tasks->pages[(ticket - 1) / LMQ_TASKS_PER_PAGE][(ticket - 1) % LMQ_TASKS_PER_PAGE];
}

static inline void lmq_task_set_priority(struct lmq_task *task, uint8_t priority)
{
    task->priority = priority & 0xfU;
}

/* Gives a finished task, or 0 if there is no memory. */
lmq_ticket lmq_task_new(struct lmq_tasks *tasks, int32_t partition, int64_t offset);
void lmq_task_set_state(struct lmq_tasks *tasks, struct lmq_task *task, enum lmq_task_state state);
void lmq_task_free(struct lmq_tasks *tasks, lmq_ticket ticket);
void lmq_tasks_free(struct lmq_tasks *tasks);

void lmq_line_push(const struct lmq_tasks *tasks, struct lmq_line *line, lmq_ticket ticket);
void lmq_line_push_front(const struct lmq_tasks *tasks, struct lmq_line *line, lmq_ticket ticket);

/* Moves all of `more` to the end. */
void lmq_line_join(const struct lmq_tasks *tasks, struct lmq_line *line, struct lmq_line *more);

/* These two give 0 if there is none. */
lmq_ticket lmq_line_pop(const struct lmq_tasks *tasks, struct lmq_line *line);
lmq_ticket lmq_heap_pop(struct lmq_tasks *tasks);

void lmq_heap_push(struct lmq_tasks *tasks, lmq_ticket ticket);

/* Puts the heap in order again, after some due times have changed. */
void lmq_heap_rebuild(struct lmq_tasks *tasks);

/* These two search from the start, and return whether the task was there. */
bool lmq_line_remove(const struct lmq_tasks *tasks, struct lmq_line *line, lmq_ticket ticket);
bool lmq_heap_remove(struct lmq_tasks *tasks, lmq_ticket ticket);

/* When the first is due; INT64_MAX if there is none. */
int64_t lmq_heap_due(const struct lmq_tasks *tasks);

#endif
