#include "format/batch.h"
#include "support/query.h"
#include "support/sample.h"

enum {
    RECORDS = 12,
    /* A header's first bytes, and the length that follows them, lie outside its CRC. */
    OFFSET_BYTES = 8,
    LENGTH_END = 12
};

static uint8_t stream[8192];
static size_t stream_size;

/* Takes the stream from a real store. It holds at least four batches. */
static void make_stream(void)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_slice *slice;
    append_samples(store, 1, RECORDS, RECORDS / 4);
    OK(libmq_slice_open(store, "t", 0, 0, 0, NULL, &slice, ERR));
    OK(libmq_slice_copy(slice, stream, sizeof stream, &stream_size, ERR));
    REQUIRE(libmq_slice_describe(slice)->remaining == 0);
    libmq_slice_close(slice);
    OK(libmq_close(store, ERR));
}

static struct lmq_batch batch_at(size_t position)
{
    struct lmq_batch batch;
    REQUIRE(lmq_batch_parse(stream + position, &batch));
    return batch;
}

struct reading {
    struct libmq_reader *reader;
    struct random random;
    int64_t offset;
};

static struct reading start_reading(int64_t first_offset, int64_t max_batch_bytes)
{
    const struct libmq_reader_options options = {sizeof options, first_offset, max_batch_bytes};
    struct reading reading = {.random = {1}};
    OK(libmq_reader_open(&options, &reading.reader, ERR));
    for (struct sample skipped; reading.offset < first_offset; reading.offset++)
        sample_draw(&reading.random, &skipped);
    return reading;
}

/* Takes up to `count` messages, each of which must be the right one. */
static int take(struct reading *reading, uint64_t count)
{
    const struct libmq_message *message;
    int rc = 0;
    while (count-- > 0 && (rc = libmq_reader_next(reading->reader, &message, ERR)) == 0) {
        REQUIRE(message->offset == reading->offset++ && message_is_next(message, &reading->random));
        REQUIRE(message->partition == -1 && strcmp(message->topic, "") == 0);
    }
    return rc;
}

static int feed(struct reading *reading, size_t from, size_t to)
{
    OK(libmq_reader_feed(reading->reader, stream + from, to - from, ERR));
    return take(reading, UINT64_MAX);
}

TEST(a_stream_may_be_split_at_any_byte)
{
    make_stream();
    size_t boundary = 0;
    for (size_t split = 0; split < stream_size; split++) {
        if (split == boundary + batch_at(boundary).size)
            boundary = split;
        struct reading reading = start_reading(0, 0);
        FAILS(LIBMQ_EAGAIN, feed(&reading, 0, split));
        REQUIRE(reading.offset == batch_at(boundary).base_offset);
        REQUIRE(libmq_reader_pending(reading.reader) == split - boundary);
        FAILS(LIBMQ_EAGAIN, feed(&reading, split, stream_size));
        REQUIRE(reading.offset == RECORDS && libmq_reader_pending(reading.reader) == 0);
        libmq_reader_close(reading.reader);
    }
}

static void interleave(uint64_t seed)
{
    struct random random = {seed};
    struct reading reading = start_reading((int64_t)random_below(&random, RECORDS + 1), 0);
    for (size_t at = 0, size; at < stream_size; at += size) {
        size = random_below(&random, seed % 2 ? 3 : 500);
        size = LMQ_MIN(size, stream_size - at);
        OK(libmq_reader_feed(reading.reader, stream + at, size, ERR));
        const int rc = take(&reading, random_below(&random, 3));
        REQUIRE(rc == 0 || rc == LIBMQ_EAGAIN);
    }
    FAILS(LIBMQ_EAGAIN, take(&reading, UINT64_MAX));
    REQUIRE(reading.offset == RECORDS && libmq_reader_pending(reading.reader) == 0);
    libmq_reader_close(reading.reader);
}

TEST(bytes_may_be_fed_in_the_middle_of_a_batch_and_from_any_first_offset)
{
    make_stream();
    for_each_seed(500, interleave);
}

/* The first batch's offset is left out: only its sender knows what it should be. */
TEST(a_flipped_bit_stops_the_stream_before_its_batch)
{
    make_stream();
    size_t start = 0;
    for (size_t bit = (size_t)OFFSET_BYTES * 8; bit < stream_size * 8; bit++) {
        const size_t byte = bit / 8;
        if (byte == start + batch_at(start).size)
            start = byte;
        const int64_t base = batch_at(start).base_offset;
        struct reading reading = start_reading(0, 0);
        test_context("bit %zu of byte %zu of a batch", bit % 8, byte - start);
        stream[byte] ^= (uint8_t)(1U << bit % 8);
        const int rc = feed(&reading, 0, stream_size);
        stream[byte] ^= (uint8_t)(1U << bit % 8);

        const bool in_length = byte - start >= OFFSET_BYTES && byte - start < LENGTH_END;
        REQUIRE(rc == LIBMQ_ECORRUPT || (in_length && (rc == LIBMQ_ETOOBIG || rc == LIBMQ_EAGAIN)));
        REQUIRE(reading.offset == base);
        REQUIRE(libmq_reader_pending(reading.reader) == stream_size - start);
        FAILS(rc, take(&reading, 1));
        libmq_reader_close(reading.reader);
    }
}

TEST(a_missing_or_repeated_batch_is_noticed)
{
    make_stream();
    const size_t second = batch_at(0).size;
    const size_t third = second + batch_at(second).size;
    for (size_t resume = 0; resume <= third; resume += third) {
        struct reading reading = start_reading(0, 0);
        FAILS(LIBMQ_EAGAIN, feed(&reading, 0, second));
        FAILS(LIBMQ_ECORRUPT, feed(&reading, resume, stream_size));
        ck_assert_int_eq(test_error.first_offset, batch_at(0).end_offset);
        libmq_reader_close(reading.reader);
    }
    struct reading late = start_reading(batch_at(second).base_offset, 0);
    FAILS(LIBMQ_ECORRUPT, feed(&late, third, stream_size));
    libmq_reader_close(late.reader);
}

TEST(a_batch_past_the_limit_is_refused_from_its_header)
{
    make_stream();
    struct reading tight = start_reading(0, batch_at(0).size - 1);
    FAILS(LIBMQ_ETOOBIG, feed(&tight, 0, LMQ_BATCH_HEADER));
    SAYS("`max_batch_bytes`");
    libmq_reader_close(tight.reader);
    struct reading exact = start_reading(0, batch_at(0).size);
    FAILS(LIBMQ_EAGAIN, feed(&exact, 0, batch_at(0).size));
    ck_assert_int_eq(exact.offset, batch_at(0).end_offset);
    libmq_reader_close(exact.reader);
}
