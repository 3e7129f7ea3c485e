/* Batches that come ready-made. */
#include "support/fixture.h"

#include "base/checksum.h"
#include "format/batch.h"

/* Positions in a batch, from libmq(5). */
enum {
    AT_LENGTH = 8,
    AT_EPOCH = 12,
    AT_MAGIC = 16,
    AT_CRC = 17,
    AT_ATTRIBUTES = 21,
    AT_LAST_DELTA = 23,
    AT_TIMESTAMP = 27,
    AT_MAX_TIMESTAMP = 35,
    AT_PRODUCER = 43,
    AT_COUNT = 57,
    AT_RECORDS = 61
};

struct batch {
    uint8_t bytes[1024];
    size_t size;
};

static struct batch batch_of(const struct libmq_record *record, int count)
{
    struct batch batch = {0};
    struct lmq_builder builder;
    lmq_builder_start(&builder, batch.bytes, sizeof batch.bytes, 1000);
    for (int i = 0; i < count; i++)
        REQUIRE(lmq_builder_add(&builder, record, lmq_record_fields_size(record), 1000 + i));
    lmq_builder_finish(&builder);
    batch.size = builder.size;
    return batch;
}

static void sign(struct batch *batch)
{
    lmq_store32(batch->bytes + AT_CRC,
                lmq_crc32c(batch->bytes + AT_ATTRIBUTES, batch->size - AT_ATTRIBUTES));
}

static int offer(struct libmq_producer *producer, const struct batch *batch)
{
    return libmq_produce_batch(producer, "t", 0, batch->bytes, batch->size, 77, ERR);
}

static void assert_stored(struct libmq_store *store, int64_t offset, struct batch expected)
{
    struct libmq_slice *slice;
    struct batch stored;
    OK(libmq_slice_open(store, "t", 0, offset, 0, SLICE_OPTIONS(.max_bytes = 1), &slice, ERR));
    OK(libmq_slice_copy(slice, stored.bytes, sizeof stored.bytes, &stored.size, ERR));
    libmq_slice_close(slice);
    lmq_batch_set_base_offset(expected.bytes, offset);
    ck_assert_uint_eq(stored.size, expected.size);
    ck_assert_mem_eq(stored.bytes, expected.bytes, expected.size);
}

DURABILITY_TEST(a_batch_is_stored_as_it_is_but_for_offset_and_epoch)
{
    struct libmq_store *store = open_with("store", TOPIC_OPTIONS(.durability = DURABILITY));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.events = events));
    const struct libmq_header header = {bytes_of("name"), bytes_of("value")};
    const struct batch plain = batch_of(
        &(struct libmq_record){.key = bytes_of("key"), .headers = &header, .header_count = 1}, 3);
    struct batch sent = plain;
    memset(sent.bytes, 0xff, AT_LENGTH);
    memset(sent.bytes + AT_EPOCH, 0xff, 4);
    OK(produce_number(producer, 0, 0));
    OK(offer(producer, &sent));
    OK(produce_number(producer, 0, 4));
    OK(libmq_producer_close(producer, ERR));

    ck_assert_int_eq(await_event(events)->first_offset, 0);
    const struct libmq_event *event = await_event(events);
    REQUIRE(event->token == 77 && event->first_offset == 1 && event->end_offset == 4);
    ck_assert_int_eq(await_event(events)->first_offset, 4);
    assert_stored(store, 1, plain);
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(store, ERR));
}

DURABILITY_TEST(a_missing_largest_timestamp_is_filled_in)
{
    struct libmq_store *store = open_with("store", TOPIC_OPTIONS(.durability = DURABILITY));
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.acks = true));
    const struct batch plain = batch_of(TEXT_RECORD("x"), 3);
    const struct libmq_ack *ack;
    struct batch sent = plain;
    memset(sent.bytes + AT_MAX_TIMESTAMP, 0xff, 8);
    sign(&sent);
    OK(offer(producer, &sent));
    OK(libmq_poll_ack(producer, LIBMQ_FOREVER, &ack, ERR));
    REQUIRE(ack->status == 0 && ack->token == 77 && ack->offset == 0 && ack->records == 3);
    assert_stored(store, 0, plain);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

static void offer_each_forgery(struct libmq_producer *producer)
{
    static const struct {
        const char *what;
        size_t at;
        uint8_t byte;
        int code;
    } forgeries[] = {
        {"a short length", AT_LENGTH + 3, 50, LIBMQ_ECORRUPT},
        {"a negative length", AT_LENGTH, 0xff, LIBMQ_ECORRUPT},
        {"an old magic", AT_MAGIC, 1, LIBMQ_EUNSUPPORTED},
        {"a future magic", AT_MAGIC, 3, LIBMQ_ECORRUPT},
        {"an unknown codec", AT_ATTRIBUTES + 1, 7, LIBMQ_EUNSUPPORTED},
        {"a broker's timestamps", AT_ATTRIBUTES + 1, 0x08, LIBMQ_EUNSUPPORTED},
        {"a transaction of nobody's", AT_ATTRIBUTES + 1, 0x10, LIBMQ_EINVAL},
        {"a control batch", AT_ATTRIBUTES + 1, 0x20, LIBMQ_EUNSUPPORTED},
        {"a gap in the offsets", AT_LAST_DELTA + 3, 9, LIBMQ_ECORRUPT},
        {"a negative span", AT_LAST_DELTA, 0x80, LIBMQ_ECORRUPT},
        {"a negative timestamp", AT_TIMESTAMP, 0x80, LIBMQ_EINVAL},
        {"a producer id with no sequence", AT_PRODUCER, 0, LIBMQ_EINVAL},
        {"too high a count", AT_COUNT + 3, 4, LIBMQ_ECORRUPT},
        {"a negative count", AT_COUNT, 0x80, LIBMQ_ECORRUPT},
        {"a record past the end", AT_RECORDS, 0x7e, LIBMQ_ECORRUPT},
        {"an offset used twice", AT_RECORDS + 3, 2, LIBMQ_ECORRUPT},
        {"a key past its record", AT_RECORDS + 4, 0x20, LIBMQ_ECORRUPT},
        {"a header that is not there", AT_RECORDS + 7, 2, LIBMQ_ECORRUPT},
    };
    for (size_t i = 0; i < LMQ_COUNT(forgeries); i++) {
        struct batch batch = batch_of(TEXT_RECORD("x"), 3);
        test_context("%s", forgeries[i].what);
        batch.bytes[forgeries[i].at] = forgeries[i].byte;
        sign(&batch);
        FAILS(forgeries[i].code, offer(producer, &batch));
    }
}

DURABILITY_TEST(a_bad_batch_is_refused_and_nothing_of_it_is_kept)
{
    struct libmq_store *store =
        open_with("store", TOPIC_OPTIONS(.durability = DURABILITY, .max_message_bytes = 10));
    struct libmq_producer *producer = open_producer(store);
    const struct libmq_header reserved = {bytes_of("libmq.x"), {0}};
    const struct batch good = batch_of(TEXT_RECORD("x"), 3);
    struct batch batch = batch_of(TEXT_RECORD("eleven long"), 1);
    FAILS(LIBMQ_ETOOBIG, offer(producer, &batch));
    batch = batch_of(&(struct libmq_record){.headers = &reserved, .header_count = 1}, 1);
    FAILS(LIBMQ_EINVAL, offer(producer, &batch));
    batch = batch_of(TEXT_RECORD(""), 0);
    FAILS(LIBMQ_ECORRUPT, offer(producer, &batch));
    for (size_t size = 0; size < 2 * good.size; size++)
        if (size != good.size)
            FAILS(LIBMQ_ECORRUPT, libmq_produce_batch(producer, "t", 0, good.bytes, size, 0, ERR));
    for (size_t at = AT_CRC; at < good.size; at++) {
        batch = good;
        batch.bytes[at] ^= 1;
        FAILS(LIBMQ_ECORRUPT, offer(producer, &batch));
    }
    offer_each_forgery(producer);

    OK(libmq_flush(producer, 0, ERR));
    ck_assert_int_eq(
        metric_sum(store, "store_memory_bytes") + metric_sum(store, "topic_memory_bytes"), 0);
    OK(offer(producer, &good));
    OK(libmq_producer_close(producer, ERR));
    assert_stored(store, 0, good);
    OK(libmq_close(store, ERR));
}

TEST(a_batch_with_a_padded_varint_is_refused)
{
    static const uint8_t record[] = {22, 0, 0, 0x80, 0x80, 0x80, 0x80, 0x80, 0, 1, 1, 0};
    struct libmq_store *store = open_with(NULL, NULL);
    struct libmq_producer *producer = open_producer(store);
    struct batch batch = batch_of(TEXT_RECORD(NULL), 1);
    memcpy(batch.bytes + AT_RECORDS, record, sizeof record);
    batch.size = AT_RECORDS + sizeof record;
    lmq_batch_reframe(batch.bytes, (uint32_t)batch.size, 0);
    sign(&batch);
    FAILS(LIBMQ_ECORRUPT, offer(producer, &batch));
    SAYS("varint");
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_bad_batch_costs_a_full_topic_none_of_its_records)
{
    struct libmq_store *store = open_with(
        NULL, TOPIC_OPTIONS(.memory_bytes = SMALL_BOUND, .when_full = LIBMQ_FULL_DROP_OLDEST));
    struct libmq_producer *producer = open_producer(store);
    struct batch batch = batch_of(TEXT_RECORD("x"), 3);
    append_numbered(store, "t", 0, 0, 1, SMALL_BOUND);
    batch.bytes[AT_CRC] ^= 1;
    FAILS(LIBMQ_ECORRUPT, offer(producer, &batch));
    ck_assert_int_eq(metric_sum(store, "topic_dropped_records"), 0);
    sign(&batch);
    OK(offer(producer, &batch));
    ck_assert_int_eq(metric_sum(store, "topic_dropped_records"), 1);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_batch_needs_a_producer_a_topic_and_a_partition)
{
    struct libmq_store *store = open_with(NULL, NULL);
    struct libmq_producer *producer = open_producer(store);
    const struct batch good = batch_of(TEXT_RECORD("x"), 1);
    FAILS(LIBMQ_EINVAL, offer(NULL, &good));
    FAILS(LIBMQ_EINVAL, libmq_produce_batch(producer, NULL, 0, good.bytes, good.size, 0, NULL));
    FAILS(LIBMQ_EINVAL, libmq_produce_batch(producer, "t", 0, NULL, good.size, 0, NULL));
    FAILS(LIBMQ_ENOTOPIC, libmq_produce_batch(producer, "u", 0, good.bytes, good.size, 0, NULL));
    FAILS(LIBMQ_ENOPARTITION,
          libmq_produce_batch(producer, "t", LIBMQ_ANY_PARTITION, good.bytes, good.size, 0, NULL));
    FAILS(LIBMQ_ETOOBIG, libmq_produce_batch(producer, "t", 0, good.bytes, SIZE_MAX, 0, NULL));
    OK(libmq_close(store, ERR));
    FAILS(LIBMQ_ECLOSED, offer(producer, &good));
    OK(libmq_producer_close(producer, ERR));
}
