#include "queue/tasks.h"

#include "base/buffer.h"

#include <stdlib.h>

static bool add_page(struct lmq_tasks *tasks)
{
    const size_t number = tasks->last / LMQ_TASKS_PER_PAGE;
    return tasks->last < INT32_MAX - LMQ_TASKS_PER_PAGE &&
           lmq_grow(&tasks->pages, &tasks->page_capacity, number + 1, sizeof(struct lmq_task *)) &&
           lmq_grow(&tasks->heap, &tasks->heap_capacity, (size_t)tasks->last + LMQ_TASKS_PER_PAGE,
                    sizeof *tasks->heap) &&
           (tasks->pages[number] = malloc(LMQ_TASKS_PER_PAGE * sizeof(struct lmq_task)));
}

lmq_ticket lmq_task_new(struct lmq_tasks *tasks, int32_t partition, int64_t offset)
{
    lmq_ticket ticket = tasks->free;
    if (ticket) {
        tasks->free = lmq_task(tasks, ticket)->next;
        tasks->counts[LMQ_TASK_FREE]--;
    } else if (tasks->last % LMQ_TASKS_PER_PAGE != 0 || add_page(tasks)) {
        ticket = ++tasks->last;
    } else {
        return 0;
    }
    *lmq_task(tasks, ticket) =
        (struct lmq_task){.offset = offset, .partition = partition, .state = LMQ_TASK_FINISHED};
    tasks->counts[LMQ_TASK_FINISHED]++;
    return ticket;
}

void lmq_task_set_state(struct lmq_tasks *tasks, struct lmq_task *task, enum lmq_task_state state)
{
    if (task->state == LMQ_TASK_DEAD) {
        free(task->reason);
        task->due = 0;
        task->crashes = 0;
    }
    if (task->is_dated && state != LMQ_TASK_DELAYED) {
        task->is_dated = false;
        tasks->dated_count--;
    }
    if (state == LMQ_TASK_DEAD)
        task->reason = NULL;
    tasks->counts[task->state]--;
    tasks->counts[state]++;
    task->state = (uint8_t)state;
}

void lmq_task_free(struct lmq_tasks *tasks, lmq_ticket ticket)
{
    struct lmq_task *task = lmq_task(tasks, ticket);
    lmq_task_set_state(tasks, task, LMQ_TASK_FREE);
    task->next = tasks->free;
    tasks->free = ticket;
}

void lmq_tasks_free(struct lmq_tasks *tasks)
{
    for (lmq_ticket ticket = 1; ticket <= tasks->last; ticket++)
        lmq_task_set_state(tasks, lmq_task(tasks, ticket), LMQ_TASK_FREE);
    for (size_t i = 0; i * LMQ_TASKS_PER_PAGE < tasks->last; i++)
        free(tasks->pages[i]);
    free(tasks->pages);
    free(tasks->heap);
    *tasks = (struct lmq_tasks){0};
}

void lmq_line_push(const struct lmq_tasks *tasks, struct lmq_line *line, lmq_ticket ticket)
{
    lmq_task(tasks, ticket)->next = 0;
    *(line->first ? &lmq_task(tasks, line->last)->next : &line->first) = ticket;
    line->last = ticket;
}

void lmq_line_push_front(const struct lmq_tasks *tasks, struct lmq_line *line, lmq_ticket ticket)
{
    lmq_task(tasks, ticket)->next = line->first;
    line->last = line->first ? line->last : ticket;
    line->first = ticket;
}

void lmq_line_join(const struct lmq_tasks *tasks, struct lmq_line *line, struct lmq_line *more)
{
    if (!more->first)
        return;
    *(line->first ? &lmq_task(tasks, line->last)->next : &line->first) = more->first;
    line->last = more->last;
    *more = (struct lmq_line){0};
}

lmq_ticket lmq_line_pop(const struct lmq_tasks *tasks, struct lmq_line *line)
{
    const lmq_ticket ticket = line->first;
    if (ticket)
        line->first = lmq_task(tasks, ticket)->next;
    return ticket;
}

bool lmq_line_remove(const struct lmq_tasks *tasks, struct lmq_line *line, lmq_ticket ticket)
{
    lmq_ticket previous = 0;
    lmq_ticket *link = &line->first;
    for (; *link && *link != ticket; link = &lmq_task(tasks, previous)->next)
        previous = *link;
    if (!*link)
        return false;
    *link = lmq_task(tasks, ticket)->next;
    line->last = line->last == ticket ? previous : line->last;
    return true;
}

static bool is_sooner(const struct lmq_tasks *tasks, lmq_ticket one, lmq_ticket other)
{
    const struct lmq_task *a = lmq_task(tasks, one);
    const struct lmq_task *b = lmq_task(tasks, other);
    return a->due != b->due ? a->due < b->due : a->offset < b->offset;
}

void lmq_heap_push(struct lmq_tasks *tasks, lmq_ticket ticket)
{
    size_t at = tasks->heap_size++;
    for (; at > 0 && is_sooner(tasks, ticket, tasks->heap[(at - 1) / 2]); at = (at - 1) / 2)
        tasks->heap[at] = tasks->heap[(at - 1) / 2];
    tasks->heap[at] = ticket;
}

void lmq_heap_rebuild(struct lmq_tasks *tasks)
{
    const size_t size = tasks->heap_size;
    for (tasks->heap_size = 0; tasks->heap_size < size;)
        lmq_heap_push(tasks, tasks->heap[tasks->heap_size]);
}

bool lmq_heap_remove(struct lmq_tasks *tasks, lmq_ticket ticket)
{
    size_t at = 0;
    while (at < tasks->heap_size && tasks->heap[at] != ticket)
        at++;
    if (at == tasks->heap_size)
        return false;
    /* It rises to the top as if it were due first, and leaves from there. */
    for (; at > 0; at = (at - 1) / 2)
        tasks->heap[at] = tasks->heap[(at - 1) / 2];
    lmq_heap_pop(tasks);
    return true;
}

lmq_ticket lmq_heap_pop(struct lmq_tasks *tasks)
{
    if (tasks->heap_size == 0)
        return 0;
    lmq_ticket *heap = tasks->heap;
    const lmq_ticket first = heap[0];
    const lmq_ticket sinking = heap[--tasks->heap_size];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < tasks->heap_size; at = child) {
        child += child + 1 < tasks->heap_size && is_sooner(tasks, heap[child + 1], heap[child]);
        if (!is_sooner(tasks, heap[child], sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
    return first;
}

int64_t lmq_heap_due(const struct lmq_tasks *tasks)
{
    return tasks->heap_size > 0 ? lmq_task(tasks, tasks->heap[0])->due : INT64_MAX;
}
