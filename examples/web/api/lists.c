/* The lists of topics, groups and queues. They come from the latest snapshot. */
#include "api.h"

#include <stdlib.h>
#include <string.h>

struct item {
    json_t *row;
    double weight; /* the figure to sort by */
    size_t place;  /* by name */
};

static int heaviest_first(const void *a, const void *b)
{
    const struct item *one = a;
    const struct item *other = b;
    if (one->weight != other->weight)
        return one->weight > other->weight ? -1 : 1;
    return one->place < other->place ? -1 : 1;
}

static json_t *list_rows(struct request *request, json_t *rows)
{
    const char *filter = parameter_text(request, "filter");
    const char *sort = parameter_text(request, "sort");
    const struct page page = parameter_page(request);
    struct item *items = calloc(json_object_size(rows) + 1, sizeof *items);
    size_t count = 0;
    if (!items)
        return NULL;
    for (void *at = json_object_iter(rows); at; at = json_object_iter_next(rows, at)) {
        json_t *row = json_object_iter_value(at);
        if (!filter || strcasestr(json_object_iter_key(at), filter)) {
            items[count] =
                (struct item){row, sort ? json_number_value(json_object_get(row, sort)) : 0, count};
            count++;
        }
    }
    qsort(items, count, sizeof *items, heaviest_first);
    json_t *chosen = json_array();
    for (size_t i = page.skip; i < count && i < page.end; i++)
        chosen = document_append(chosen, json_incref(items[i].row));
    free(items);
    return json_pack("{s:I, s:o}", "total", (json_int_t)count, "items", chosen);
}

static json_t *list(struct request *request, enum scope scope)
{
    struct snapshot *snapshot = web_snapshot(request->web);
    request->error = snapshot->error;
    json_t *value = list_rows(request, snapshot->rows[scope]);
    snapshot_drop(snapshot);
    return value;
}

json_t *list_topics(struct request *request)
{
    return list(request, SCOPE_TOPIC);
}

json_t *list_groups(struct request *request)
{
    return list(request, SCOPE_GROUP);
}

json_t *list_queues(struct request *request)
{
    return list(request, SCOPE_QUEUE);
}

json_t *latest_row(struct request *request, enum scope scope, const char *name)
{
    struct snapshot *snapshot = web_snapshot(request->web);
    json_t *row = json_incref(json_object_get(snapshot->rows[scope], name));
    snapshot_drop(snapshot);
    return row ? row : json_object();
}
