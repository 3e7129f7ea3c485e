#include "txn/fixture.h"

#include <stdio.h>

static char text[4096];

struct libmq_producer *open_named(struct libmq_store *store, const char *name)
{
    return producer_with(store, PRODUCER_OPTIONS(.name = name));
}

static bool take_word(const char **words, struct libmq_record *record)
{
    const char *word = *words + strspn(*words, " ");
    const size_t size = strcspn(word, " ");
    const char *sign = memchr(word, '=', size);
    *record = (struct libmq_record){.value = {word, size}};
    if (sign)
        record->key = (struct libmq_bytes){word, (size_t)(sign - word)};
    *words = word + size;
    return size > 0;
}

static void add_word(const struct libmq_message *message)
{
    const size_t size = strlen(text);
    snprintf(text + size, sizeof text - size, "%s%.*s", size ? " " : "", (int)message->value.size,
             (const char *)message->value.data);
}

void put(struct libmq_producer *producer, const char *topic, const char *words)
{
    for (struct libmq_record record; take_word(&words, &record);)
        OK(libmq_produce(producer, topic, 0, &record, ERR));
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
}

void begin_with(struct libmq_producer *producer, const char *words)
{
    OK(libmq_transaction_begin(producer, NULL, ERR));
    put(producer, "t", words);
}

void commit_words(struct libmq_producer *producer, const char *words)
{
    begin_with(producer, words);
    OK(libmq_transaction_commit(producer, ERR));
}

void abort_words(struct libmq_producer *producer, const char *words)
{
    begin_with(producer, words);
    OK(libmq_transaction_abort(producer, ERR));
}

const char *poll_words(struct libmq_consumer *consumer)
{
    const struct libmq_message *message;
    int rc;
    text[0] = '\0';
    while ((rc = libmq_poll(consumer, 0, &message, ERR)) == 0)
        add_word(message);
    FAILS(LIBMQ_ETIMEDOUT, rc);
    return text;
}

const char *read_words(struct libmq_store *store, const char *topic, enum libmq_isolation isolation)
{
    struct libmq_consumer *consumer;
    OK(libmq_consumer_open(store, CONSUMER_OPTIONS(.isolation = isolation), &consumer, ERR));
    OK(libmq_assign(consumer, topic, 0, ERR));
    poll_words(consumer);
    OK(libmq_consumer_close(consumer, ERR));
    return text;
}

int64_t feed_slice(struct libmq_reader *reader, struct libmq_slice *slice)
{
    const struct libmq_slice_info *info = libmq_slice_describe(slice);
    const int64_t next = info->end_offset;
    while (info->remaining > 0) {
        uint8_t bytes[4096];
        size_t size;
        OK(libmq_slice_copy(slice, bytes, sizeof bytes, &size, ERR));
        OK(libmq_reader_feed(reader, bytes, size, ERR));
    }
    libmq_slice_close(slice);
    return next;
}

const char *slice_words(struct libmq_store *store, const char *topic,
                        enum libmq_isolation isolation)
{
    struct libmq_reader *reader;
    struct libmq_slice *slice;
    const struct libmq_message *message;
    int64_t offset = any_partition_of(store, topic, 0).start_offset;
    const struct libmq_reader_options from = {.size = sizeof from, .first_offset = offset};
    int rc;
    text[0] = '\0';
    OK(libmq_reader_open(&from, &reader, ERR));
    while ((rc = libmq_slice_open(store, topic, 0, offset, 0,
                                  SLICE_OPTIONS(.isolation = isolation, .verify = true), &slice,
                                  ERR)) == 0)
        offset = feed_slice(reader, slice);
    FAILS(LIBMQ_ETIMEDOUT, rc);
    while ((rc = libmq_reader_next(reader, &message, ERR)) == 0)
        add_word(message);
    FAILS(LIBMQ_EAGAIN, rc);
    libmq_reader_close(reader);
    return text;
}

int send_batch(struct libmq_producer *producer, struct lmq_stamp stamp, const char *words)
{
    uint8_t batch[1024];
    struct lmq_builder builder;
    lmq_builder_start(&builder, batch, sizeof batch, 1);
    builder.stamp = stamp;
    for (struct libmq_record record; take_word(&words, &record);)
        REQUIRE(lmq_builder_add(&builder, &record, lmq_record_fields_size(&record), 1));
    lmq_builder_finish(&builder);
    return libmq_produce_batch(producer, "t", 0, batch, builder.size, 0, ERR);
}

int64_t offer(struct libmq_store *store, struct lmq_stamp stamp, const char *words)
{
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.acks = true));
    const struct libmq_ack *ack;
    int64_t result = send_batch(producer, stamp, words);
    if (result == 0) {
        OK(libmq_poll_ack(producer, LIBMQ_FOREVER, &ack, ERR));
        result = ack->status ? ack->status : ack->offset;
    }
    libmq_producer_close(producer, NULL);
    return result;
}

size_t count_transactions(struct libmq_store *store, enum libmq_transaction_state state)
{
    struct libmq_transaction_info *transactions;
    size_t count = 0;
    OK(libmq_transaction_list(store, &transactions, ERR));
    for (const struct libmq_transaction_info *each = transactions; each; each = each->next)
        count += !state || each->state == state;
    libmq_free(transactions);
    return count;
}
