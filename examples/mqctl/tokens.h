/* Parses JSON (RFC 8259) into one flat array, in memory that the next text reuses. Jansson would
 * take ten times as long, since it allocates every value. */
#ifndef MQCTL_TOKENS_H
#define MQCTL_TOKENS_H

#include <libmq.h>

enum token_kind {
    TOKEN_OBJECT,
    TOKEN_ARRAY,
    TOKEN_STRING,
    TOKEN_INTEGER,
    TOKEN_REAL, /* its value is not kept */
    TOKEN_TRUE,
    TOKEN_FALSE,
    TOKEN_NULL
};

/* A value. What an object or array holds follows it, in order. */
struct token {
    enum token_kind kind;
    uint32_t span;           /* this token and all within it */
    uint32_t count;          /* of members or elements */
    uint32_t parent;         /* an index */
    struct libmq_bytes name; /* of a member */
    char *text;              /* of a string: decoded, and the caller's to overwrite */
    size_t size;
    int64_t integer;
};

enum tokens_result {
    TOKENS_OK,
    TOKENS_BAD_SYNTAX,
    TOKENS_BAD_UTF8,
    TOKENS_CUT_SHORT,
    TOKENS_MORE_FOLLOWS,
    TOKENS_NO_MEMORY
};

/* Initialise with zeros. */
struct tokens {
    struct token *all; /* the first is the whole value */
    uint32_t count;
    uint32_t capacity;
    char *texts;
    size_t texts_capacity;
    /* After a failure: */
    const char *problem;
    size_t position; /* of the byte at fault, counted from 1 */
};

/* Refuses a text of more than `max_count` values. */
enum tokens_result tokens_parse(struct tokens *tokens, struct libmq_bytes text, uint32_t max_count);

void tokens_free(struct tokens *tokens);

#endif
