#include "format/terms.h"

#include "base/buffer.h"
#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>

#define PREFIX "libmq."
#define TERM(name, max)                                                                            \
    {                                                                                              \
        {PREFIX name, sizeof PREFIX name - 1}, max                                                 \
    }

static const struct {
    struct libmq_bytes name;
    int64_t max; /* of a number; 0 for text */
} known[LMQ_NO_TERM] = {
    [LMQ_TERM_ROUTE] = TERM("route", 0),
    [LMQ_TERM_PRIORITY] = TERM("priority", LIBMQ_MAX_PRIORITY),
    [LMQ_TERM_ID] = TERM("id", 0),
    [LMQ_TERM_ONLY] = TERM("only", 0),
    [LMQ_TERM_SENT] = TERM("sent", LMQ_MAX_TIME_MS),
    [LMQ_TERM_DELAY] = TERM("delay", LMQ_MAX_PERIOD_MS),
    [LMQ_TERM_AT] = TERM("at", LMQ_MAX_TIME_MS),
    [LMQ_TERM_TTL] = TERM("ttl", LMQ_MAX_PERIOD_MS),
    [LMQ_TERM_DEAD_QUEUE] = TERM("dead.queue", 0),
    [LMQ_TERM_DEAD_TOPIC] = TERM("dead.topic", 0),
    [LMQ_TERM_DEAD_PARTITION] = TERM("dead.partition", 0),
    [LMQ_TERM_DEAD_OFFSET] = TERM("dead.offset", 0),
    [LMQ_TERM_DEAD_ATTEMPTS] = TERM("dead.attempts", 0),
    [LMQ_TERM_DEAD_CAUSE] = TERM("dead.cause", 0),
    [LMQ_TERM_DEAD_REASON] = TERM("dead.reason", 0),
};

static bool is_reserved(struct libmq_bytes name)
{
    return name.size >= sizeof PREFIX - 1 && memcmp(name.data, PREFIX, sizeof PREFIX - 1) == 0;
}

enum lmq_term lmq_term_of(struct libmq_bytes name)
{
    enum lmq_term term = is_reserved(name) ? LMQ_TERM_ROUTE : LMQ_NO_TERM;
    while (term < LMQ_NO_TERM && (known[term].name.size != name.size ||
                                  memcmp(known[term].name.data, name.data, name.size) != 0))
        term++;
    return term;
}

/* Gives -1 unless it is all digits, and in range. */
static int64_t number_of(struct libmq_bytes value, int64_t max)
{
    const char *text = value.data;
    int64_t number = value.size > 0 ? 0 : -1;
    for (size_t i = 0; i < value.size; i++) {
        const int digit = text[i] - '0';
        if (digit < 0 || digit > 9 || number > max / 10 || number * 10 > max - digit)
            return -1;
        number = number * 10 + digit;
    }
    return number;
}

int lmq_header_check(const struct libmq_header *header, struct libmq_error *err)
{
    if (!is_reserved(header->name))
        return 0;
    const enum lmq_term term = lmq_term_of(header->name);
    if (term == LMQ_NO_TERM)
        return lmq_fail(err, LIBMQ_EINVAL, "names that start with \"" PREFIX "\" are reserved");
    const char *name = known[term].name.data;
    if (known[term].max > 0 && number_of(header->value, known[term].max) < 0)
        return lmq_fail(err, LIBMQ_EINVAL, "%s is reserved for a number from 0 to %" PRId64, name,
                        known[term].max);
    if (!header->value.data || header->value.size > LIBMQ_MAX_JOB_TEXT)
        return lmq_fail(err, LIBMQ_EINVAL, "%s is reserved for text of up to %d bytes", name,
                        LIBMQ_MAX_JOB_TEXT);
    return 0;
}

struct libmq_bytes lmq_term_find(const struct libmq_message *message, enum lmq_term term)
{
    for (size_t i = message->header_count; i-- > 0;)
        if (lmq_term_of(message->headers[i].name) == term)
            return message->headers[i].value;
    return (struct libmq_bytes){NULL, 0};
}

int64_t lmq_term_number(const struct libmq_message *message, enum lmq_term term, int64_t max)
{
    return number_of(lmq_term_find(message, term), max);
}

void lmq_terms_read(const struct libmq_message *message, struct lmq_terms *terms)
{
    *terms = (struct lmq_terms){.route = message->key};
    for (size_t i = 0; i < message->header_count; i++) {
        const enum lmq_term term = lmq_term_of(message->headers[i].name);
        const struct libmq_bytes value = message->headers[i].value;
        if (term == LMQ_TERM_ID || term == LMQ_TERM_ONLY || term == LMQ_TERM_DEAD_QUEUE)
            terms->is_resent = term != LMQ_TERM_ID;
        if (term >= LMQ_TERM_DEAD_QUEUE)
            continue;
        const int64_t parsed = known[term].max > 0 ? number_of(value, known[term].max) : 0;
        const int64_t number = LMQ_MAX(parsed, 0);
        terms->route = term == LMQ_TERM_ROUTE ? value : terms->route;
        terms->id = term == LMQ_TERM_ID ? value : terms->id;
        terms->only = term == LMQ_TERM_ONLY ? value : terms->only;
        terms->sent = term == LMQ_TERM_SENT ? number : terms->sent;
        terms->delay_ms = term == LMQ_TERM_DELAY ? number : terms->delay_ms;
        terms->at = term == LMQ_TERM_AT ? number : terms->at;
        terms->ttl_ms = term == LMQ_TERM_TTL ? number : terms->ttl_ms;
        terms->priority = term == LMQ_TERM_PRIORITY ? (uint8_t)number : terms->priority;
    }
}

bool lmq_option_headers_start(struct lmq_option_headers *option_headers,
                              const struct libmq_header *headers, size_t count,
                              enum lmq_term dropped)
{
    if (!lmq_grow(&option_headers->headers, &option_headers->capacity, count + LMQ_NO_TERM,
                  sizeof *option_headers->headers))
        return false;
    option_headers->count = 0;
    for (size_t i = 0; i < count; i++) {
        const enum lmq_term term = lmq_term_of(headers[i].name);
        if (term < dropped || term == LMQ_NO_TERM)
            option_headers->headers[option_headers->count++] = headers[i];
    }
    return true;
}

void lmq_option_headers_add_text(struct lmq_option_headers *option_headers, enum lmq_term term,
                                 const char *text)
{
    if (text)
        option_headers->headers[option_headers->count++] =
            (struct libmq_header){known[term].name, {text, strlen(text)}};
}

void lmq_option_headers_add_number(struct lmq_option_headers *option_headers, enum lmq_term term,
                                   int64_t number)
{
    char *const end = option_headers->digits[term] + sizeof option_headers->digits[term];
    char *first = end;
    /* snprintf() would take several times as long as the rest of producing the record. */
    for (uint64_t rest = (uint64_t)number; first == end || rest > 0; rest /= 10)
        *--first = (char)('0' + rest % 10);
    option_headers->headers[option_headers->count++] =
        (struct libmq_header){known[term].name, {first, (size_t)(end - first)}};
}
