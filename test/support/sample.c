#include "support/sample.h"

#include "support/store.h"

static struct libmq_bytes draw_bytes(struct random *random, const struct sample *sample)
{
    const uint64_t shape = random_below(random, 8);
    const size_t size = shape < 2 ? 0 : random_below(random, shape == 2 ? 200 : 20);
    return (struct libmq_bytes){shape == 0 ? NULL : sample->bytes + random_below(random, 100),
                                size};
}

void sample_draw(struct random *random, struct sample *sample)
{
    struct libmq_record *record = &sample->record;
    random_fill(random, sample->bytes, sizeof sample->bytes);
    *record = (struct libmq_record){.headers = sample->headers};
    record->key = draw_bytes(random, sample);
    record->value = draw_bytes(random, sample);
    const uint64_t shift = 2 + random_below(random, 62);
    record->timestamp = 1 + (int64_t)(random_next(random) >> shift);
    if (random_one_in(random, 2))
        record->header_count = 1 + random_below(random, 6);
    for (size_t i = 0; i < record->header_count; i++) {
        sample->headers[i].name = (struct libmq_bytes){"trace-id", random_below(random, 9)};
        sample->headers[i].value = draw_bytes(random, sample);
    }
}

static bool same(struct libmq_bytes a, struct libmq_bytes b)
{
    if (a.size != b.size || !a.data != !b.data)
        return false;
    return !a.data || memcmp(a.data, b.data, a.size) == 0;
}

bool message_is(const struct libmq_message *message, const struct libmq_record *record)
{
    if (message->header_count != record->header_count)
        return false;
    for (size_t i = 0; i < record->header_count; i++)
        if (!same(message->headers[i].name, record->headers[i].name) ||
            !same(message->headers[i].value, record->headers[i].value))
            return false;
    return same(message->key, record->key) && same(message->value, record->value) &&
           message->timestamp == record->timestamp;
}

bool message_is_next(const struct libmq_message *message, struct random *random)
{
    struct sample sample;
    sample_draw(random, &sample);
    return message_is(message, &sample.record);
}

void append_samples(struct libmq_store *store, uint64_t seed, int count, int run)
{
    struct libmq_producer *producer = open_producer(store);
    struct random random = {seed};
    for (int i = 1; i <= count; i++) {
        struct sample sample;
        sample_draw(&random, &sample);
        OK(libmq_produce(producer, "t", 0, &sample.record, ERR));
        if (i % run == 0)
            OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
}
