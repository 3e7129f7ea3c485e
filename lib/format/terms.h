/* The headers that libmq reserves: the terms on which a record is a job, and what is known of one
 * that died. Their values are text, so that any Kafka client can read and set them. */
#ifndef LMQ_FORMAT_TERMS_H
#define LMQ_FORMAT_TERMS_H

#include "base/bytes.h"

#include <libmq.h>

/* A hundred years; and the end of 9999. */
#define LMQ_MAX_PERIOD_MS INT64_C(3155760000000)
#define LMQ_MAX_TIME_MS INT64_C(253402300799999)

enum lmq_term {
    LMQ_TERM_ROUTE,
    LMQ_TERM_PRIORITY,
    LMQ_TERM_ID,
    LMQ_TERM_ONLY, /* from here on, they hold for one trip through a queue */
    LMQ_TERM_SENT,
    LMQ_TERM_DELAY,
    LMQ_TERM_AT,
    LMQ_TERM_TTL,
    LMQ_TERM_DEAD_QUEUE, /* from here on, they are only for people and workers to read */
    LMQ_TERM_DEAD_TOPIC,
    LMQ_TERM_DEAD_PARTITION,
    LMQ_TERM_DEAD_OFFSET,
    LMQ_TERM_DEAD_ATTEMPTS,
    LMQ_TERM_DEAD_CAUSE,
    LMQ_TERM_DEAD_REASON,
    LMQ_NO_TERM
};

enum lmq_term lmq_term_of(struct libmq_bytes name);

/* Refuses a reserved name that is no term, and a value that its term can't have. */
int lmq_header_check(const struct libmq_header *header, struct libmq_error *err);

/* The value of the message's last header for this term; absent if it has none. */
struct libmq_bytes lmq_term_find(const struct libmq_message *message, enum lmq_term term);

/* The same as a number; -1 if it is absent, or is no number up to `max`. */
int64_t lmq_term_number(const struct libmq_message *message, enum lmq_term term, int64_t max);

/* A number that is absent is 0. */
struct lmq_terms {
    struct libmq_bytes route; /* the record's key, unless a header gives another */
    struct libmq_bytes id;
    struct libmq_bytes only;
    int64_t sent; /* by the store's clock */
    int64_t delay_ms;
    int64_t at;
    int64_t ttl_ms;
    uint8_t priority;
    /* The record is a dead letter or was redriven, and its id is from before that. Such an id names
     * the job, but is no sign of a duplicate. */
    bool is_resent;
};

static inline bool lmq_terms_delay(const struct lmq_terms *terms)
{
    return terms->delay_ms > 0 || terms->at > 0;
}

void lmq_terms_read(const struct libmq_message *message, struct lmq_terms *terms);

/* Headers in the making: someone else's, and then terms. Zeroed memory is an empty one. */
struct lmq_option_headers {
    struct libmq_header *headers;
    size_t count;
    size_t capacity;
    char digits[LMQ_NO_TERM][sizeof "9223372036854775807"];
};

/* Starts anew from these headers, less the terms from `dropped` on. False if there is no memory. */
bool lmq_option_headers_start(struct lmq_option_headers *option_headers,
                              const struct libmq_header *headers, size_t count,
                              enum lmq_term dropped);

/* Each term may be added once. The first borrows `text`, and adds nothing for NULL. The second
 * takes no negative number. */
void lmq_option_headers_add_text(struct lmq_option_headers *option_headers, enum lmq_term term,
                                 const char *text);
void lmq_option_headers_add_number(struct lmq_option_headers *option_headers, enum lmq_term term,
                                   int64_t number);

#endif
