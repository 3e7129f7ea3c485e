/* How far the owner has taken in each file of the inbox. */
#include "inbox/private.h"

#include <stdlib.h>

struct stored_position {
    struct lmq_inbox_name name;
    struct lmq_inbox_path path;
    struct lmq_inbox_position position;
};

struct lmq_inbox_position lmq_inbox_position_get(const struct lmq_inbox_positions *positions,
                                                 struct lmq_inbox_name name)
{
    const struct stored_position *stored =
        lmq_table_find(&positions->by_path, lmq_inbox_path(name).text);
    return stored ? stored->position : (struct lmq_inbox_position){LMQ_INBOX_HEADER, 0};
}

bool lmq_inbox_position_set(struct lmq_inbox_positions *positions, struct lmq_inbox_name name,
                            const struct lmq_inbox_position *position)
{
    const struct lmq_inbox_path path = lmq_inbox_path(name);
    struct stored_position *stored = lmq_table_find(&positions->by_path, path.text);
    if (stored && position) {
        stored->position = *position;
    } else if (stored) {
        lmq_table_remove(&positions->by_path, path.text);
        free(stored);
    } else if (position) {
        if (!lmq_table_reserve(&positions->by_path, 1) || !(stored = malloc(sizeof *stored)))
            return false;
        *stored = (struct stored_position){name, path, *position};
        lmq_table_add(&positions->by_path, stored->path.text, stored);
    }
    return true;
}

struct lmq_inbox_name lmq_inbox_position_name(const struct lmq_inbox_positions *positions,
                                              size_t number)
{
    return ((const struct stored_position *)lmq_table_item(&positions->by_path, number))->name;
}

int lmq_inbox_positions_replay(struct lmq_inbox_positions *positions,
                               const struct libmq_message *message)
{
    struct lmq_inbox_name name;
    struct lmq_inbox_position position;
    const int rc = lmq_inbox_position_decode(message, &name, &position);
    if (rc < 0)
        return rc;
    return lmq_inbox_position_set(positions, name, rc == 1 ? &position : NULL) ? 0 : LIBMQ_ENOMEM;
}

void lmq_inbox_positions_clear(struct lmq_inbox_positions *positions)
{
    for (size_t i = 0; i < positions->by_path.count; i++)
        free(lmq_table_item(&positions->by_path, i));
    lmq_table_free(&positions->by_path);
}
