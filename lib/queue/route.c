#include "queue/board.h"

#include "format/binding.h"

static bool is_addressed(const struct lmq_topic *topic, struct libmq_bytes only)
{
    /* The header means nothing once its record is copied to another topic. */
    const size_t size = sizeof topic->id_text.text - 1;
    return only.size > size && memcmp(only.data, topic->id_text.text, size) == 0;
}

static bool era_takes(const struct lmq_board *board, const struct lmq_era *era,
                      const struct lmq_terms *terms)
{
    if (is_addressed(board->topic, terms->only))
        return terms->only.size == strlen(board->address) &&
               memcmp(terms->only.data, board->address, terms->only.size) == 0;
    return lmq_bindings_match(&era->bindings, terms->route) ||
           (board->charter.catch_all && !lmq_bindings_match(&era->others, terms->route));
}

bool lmq_board_takes(const struct lmq_board *board, int32_t partition, int64_t offset,
                     const struct lmq_terms *terms)
{
    const struct lmq_era *era = lmq_latest_era(&board->charter);
    while (era > board->charter.eras && lmq_era_start(era, partition) > offset)
        era--;
    return era_takes(board, era, terms);
}

bool lmq_topic_has_taker(const struct lmq_topic *topic, const struct lmq_terms *terms)
{
    LMQ_LIST_EACH (board, &topic->boards, struct lmq_board, sibling)
        if (era_takes(board, lmq_latest_era(&board->charter), terms))
            return true;
    return false;
}
