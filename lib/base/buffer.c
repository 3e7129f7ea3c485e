#include "base/buffer.h"

#include "base/bytes.h"

#include <stdlib.h>

bool lmq_grow(void *array, size_t *capacity, size_t need, size_t item_size)
{
    if (need <= *capacity)
        return true;
    const size_t wanted = LMQ_MAX(need, *capacity + *capacity / 2 + 4);
    if (wanted > PTRDIFF_MAX / item_size)
        return false;
    void *items;
    memcpy(&items, array, sizeof items);
    items = realloc(items, wanted * item_size);
    if (!items)
        return false;
    memcpy(array, &items, sizeof items);
    *capacity = wanted;
    return true;
}

void lmq_buffer_free(struct lmq_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct lmq_buffer){0};
}

bool lmq_buffer_reserve(struct lmq_buffer *buffer, size_t capacity)
{
    return lmq_grow(&buffer->data, &buffer->capacity, capacity, 1);
}

bool lmq_buffer_equal(const struct lmq_buffer *a, const struct lmq_buffer *b)
{
    return a->size == b->size && (a->size == 0 || memcmp(a->data, b->data, a->size) == 0);
}

void lmq_put(struct lmq_buffer *buffer, const void *data, size_t size)
{
    if (buffer->failed || size == 0)
        return;
    if (size > buffer->capacity - buffer->size &&
        (size > SIZE_MAX - buffer->size || !lmq_buffer_reserve(buffer, buffer->size + size))) {
        buffer->failed = true;
        return;
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

void lmq_put_varint(struct lmq_buffer *buffer, int64_t value)
{
    uint8_t bytes[LMQ_MAX_VARINT];
    if (!buffer->failed && buffer->capacity - buffer->size >= sizeof bytes)
        buffer->size =
            (size_t)(lmq_varint_store(buffer->data + buffer->size, value) - buffer->data);
    else
        lmq_put(buffer, bytes, (size_t)(lmq_varint_store(bytes, value) - bytes));
}

void lmq_put_text(struct lmq_buffer *buffer, const char *text)
{
    const size_t size = strlen(text);
    lmq_put_varint(buffer, (int64_t)size);
    lmq_put(buffer, text, size);
}

void lmq_take(struct lmq_input *input, void *data, size_t size)
{
    if (input->failed || size > (size_t)(input->end - input->at)) {
        input->failed = true;
        memset(data, 0, size);
        return;
    }
    memcpy(data, input->at, size);
    input->at += size;
}

int64_t lmq_take_varint(struct lmq_input *input, int64_t min, int64_t max)
{
    int64_t value;
    const uint8_t *next = input->failed ? NULL : lmq_varint_load(input->at, input->end, &value);
    if (!next || value < min || value > max) {
        input->failed = true;
        return min;
    }
    input->at = next;
    return value;
}

void lmq_take_text(struct lmq_input *input, char *text, size_t capacity)
{
    const size_t size = (size_t)lmq_take_varint(input, 0, (int64_t)capacity - 1);
    lmq_take(input, text, size);
    text[size] = '\0';
    if (strlen(text) != size)
        input->failed = true;
}

size_t lmq_take_count(struct lmq_input *input)
{
    return (size_t)lmq_take_varint(input, 0, input->end - input->at);
}

bool lmq_input_done(const struct lmq_input *input)
{
    return !input->failed && input->at == input->end;
}
