/* Listing the jobs and dead letters that a filter chooses. */
#include "queue/letters.h"
#include "queue/search.h"

/* A job may have been found in the queue just before it moved to the dead-letter topic. */
static bool is_listed(const struct lmq_chain *chain, const struct libmq_message *letter)
{
    const int64_t partition = lmq_term_number(letter, LMQ_TERM_DEAD_PARTITION, INT32_MAX);
    const int64_t offset = lmq_term_number(letter, LMQ_TERM_DEAD_OFFSET, INT64_MAX);
    for (const struct libmq_job *job = chain->first; job && !job->dead_lettered; job = job->next)
        if (job->message->partition == partition && job->message->offset == offset)
            return true;
    return false;
}

LMQ_MAY_UNLOCK static int show_letters(const struct lmq_search *search, struct lmq_chain *chain,
                                       struct libmq_error *err)
{
    struct lmq_letters letters = {0};
    const struct libmq_message *letter = &letters.reader.message;
    int rc = lmq_letters_find(search->queue, search->filter, &letters, err);
    for (size_t i = 0; rc == 0 && i < letters.count; i++)
        if ((rc = lmq_letter_fetch(&letters, i, err)) == 1)
            rc = is_listed(chain, letter) ? 0
                                          : lmq_job_show_letter(search->queue, letter, chain, err);
    lmq_letters_free(&letters);
    return rc;
}

LMQ_MAY_UNLOCK static int show_jobs(struct lmq_search *search, struct lmq_chain *chain,
                                    struct libmq_error *err)
{
    struct lmq_queue *queue = search->queue;
    lmq_queue_take_turn(queue, &queue->is_scanning);
    int rc = lmq_search_catch_up(search, err);
    if (rc == 0)
        lmq_search_resolve(search);
    for (size_t i = 0; rc >= 0 && i < search->count; i++)
        rc = lmq_job_copy_show(queue, &search->jobs[i], &search->reader, chain, err);
    lmq_queue_end_turn(queue, &queue->is_scanning);
    return LMQ_MIN(rc, 0);
}

int lmq_queue_find_jobs(struct lmq_queue *queue, const struct libmq_job_filter *filter,
                        struct lmq_chain *chain, struct libmq_error *err)
{
    struct lmq_search search = {.queue = queue, .filter = filter};
    int rc = lmq_search_read(&search, err);
    if (rc == 0)
        rc = show_jobs(&search, chain, err);
    if (rc == 0 && (rc = show_letters(&search, chain, err)) == 0 && !chain->first)
        rc = lmq_search_fail(&search, err);
    lmq_search_free(&search);
    return rc;
}
