/* The random id of a topic or a store. */
#ifndef LMQ_FORMAT_ID_H
#define LMQ_FORMAT_ID_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct lmq_id {
    uint8_t bytes[16];
};

struct lmq_id_text {
    char text[33];
};

static inline bool lmq_id_equal(const struct lmq_id *a, const struct lmq_id *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline struct lmq_id_text lmq_id_text(const struct lmq_id *id)
{
    static const char digits[] = "0123456789abcdef";
    struct lmq_id_text out = {{0}};
    for (size_t i = 0; i < sizeof id->bytes; i++) {
        out.text[2 * i] = digits[id->bytes[i] >> 4];
        out.text[2 * i + 1] = digits[id->bytes[i] & 15];
    }
    return out;
}

#endif
