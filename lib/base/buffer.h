/* Growable memory, and a bounds-checked way through bytes. Both remember a failure, so that an
 * encoder or decoder checks once, at its end. */
#ifndef LMQ_BASE_BUFFER_H
#define LMQ_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Makes `*array`, a pointer to items, hold at least `need`. On failure it is unchanged. */
bool lmq_grow(void *array, size_t *capacity, size_t need, size_t item_size);

struct lmq_buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

void lmq_buffer_free(struct lmq_buffer *buffer);
bool lmq_buffer_reserve(struct lmq_buffer *buffer, size_t capacity);
bool lmq_buffer_equal(const struct lmq_buffer *a, const struct lmq_buffer *b);
void lmq_put(struct lmq_buffer *buffer, const void *data, size_t size);
void lmq_put_varint(struct lmq_buffer *buffer, int64_t value);
void lmq_put_text(struct lmq_buffer *buffer, const char *text);

struct lmq_input {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

/* On failure these give zeros, `min` and "". */
void lmq_take(struct lmq_input *input, void *data, size_t size);
int64_t lmq_take_varint(struct lmq_input *input, int64_t min, int64_t max);
void lmq_take_text(struct lmq_input *input, char *text, size_t capacity);

/* Takes a count of items, each of at least a byte, so it is never more than the input holds. */
size_t lmq_take_count(struct lmq_input *input);

/* Whether the input was taken whole, without a failure. */
bool lmq_input_done(const struct lmq_input *input);

#endif
