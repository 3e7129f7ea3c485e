#include "segment/index.h"

#include <assert.h>
#include <stdlib.h>

void lmq_index_free(struct lmq_index *index)
{
    free(index->marks);
    *index = (struct lmq_index){0};
}

static int64_t key_of(const struct lmq_mark *mark, enum lmq_index_key key)
{
    if (key == LMQ_BY_OFFSET)
        return mark->offset;
    return key == LMQ_BY_POSITION ? mark->position : mark->max_timestamp;
}

size_t lmq_index_rank(const struct lmq_index *index, enum lmq_index_key key, int64_t value)
{
    size_t low = 0;
    size_t high = index->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (key_of(&index->marks[middle], key) <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct lmq_mark lmq_index_floor(const struct lmq_index *index, enum lmq_index_key key,
                                int64_t value, struct lmq_mark first)
{
    const size_t rank = lmq_index_rank(index, key, value);
    struct lmq_mark best = rank ? index->marks[rank - 1] : first;
    for (size_t i = 0; key == LMQ_BY_OFFSET && i < LMQ_RECENT_MARKS; i++)
        if (index->recent[i].offset <= value && index->recent[i].position > best.position)
            best = index->recent[i];
    return best;
}

bool lmq_index_add(struct lmq_index *index, struct lmq_mark mark)
{
    const size_t at = lmq_index_rank(index, LMQ_BY_POSITION, mark.position);
    assert(at <= index->count && (index->marks || index->count == 0));
    const int64_t before = at ? index->marks[at - 1].position : 0;
    if (mark.position - before < LMQ_INDEX_INTERVAL ||
        !lmq_grow(&index->marks, &index->capacity, index->count + 1, sizeof mark))
        return false;
    memmove(index->marks + at + 1, index->marks + at, (index->count - at) * sizeof mark);
    index->marks[at] = mark;
    index->count++;
    return true;
}

void lmq_index_remember(struct lmq_index *index, struct lmq_mark mark)
{
    mark.max_timestamp = LMQ_UNKNOWN_TIMESTAMP;
    index->recent[index->next_recent++ % LMQ_RECENT_MARKS] = mark;
}

void lmq_index_merge(struct lmq_index *index, const struct lmq_mark *marks, size_t count)
{
    struct lmq_mark *own = index->marks;
    const size_t own_count = index->count;
    index->marks = NULL;
    index->count = index->capacity = 0;
    for (size_t i = 0, k = 0; i < own_count || k < count;) {
        const bool take_own = k == count || (i < own_count && own[i].position < marks[k].position);
        lmq_index_add(index, take_own ? own[i++] : marks[k++]);
    }
    free(own);
}

void lmq_index_shrink(struct lmq_index *index)
{
    const size_t saved = lmq_index_rank(index, LMQ_BY_POSITION, index->saved_position);
    index->loaded = false;
    if (saved == 0)
        return;
    struct lmq_mark *all = index->marks;
    const size_t unsaved = index->count - saved;
    index->marks = NULL;
    index->count = index->capacity = 0;
    lmq_index_merge(index, all + saved, unsaved);
    free(all);
}
