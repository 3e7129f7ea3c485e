/* A stream of slices, with a compaction between two of them. */
#include "cleaner/removal.h"

static struct sim sim;

/* Returns the offset to ask for next. */
static int64_t feed_slice(struct libmq_store *store, int64_t offset, struct libmq_reader *reader,
                          uint8_t flip)
{
    struct libmq_slice *slice;
    uint8_t bytes[4096];
    size_t size;
    OK(libmq_slice_open(store, "t", 0, offset, 0, SLICE_OPTIONS(.max_bytes = 1), &slice, ERR));
    OK(libmq_slice_copy(slice, bytes, sizeof bytes, &size, ERR));
    bytes[7] ^= flip;
    OK(libmq_reader_feed(reader, bytes, size, ERR));
    offset = libmq_slice_describe(slice)->end_offset;
    libmq_slice_close(slice);
    return offset;
}

/* As it was sent, and with a bit of the second slice's base offset flipped. */
LOOP_TEST(a_reader_skips_what_it_has_had_and_still_notices_a_wrong_offset, 2)
{
    struct libmq_store *store =
        scene_start(&sim, 1, TOPIC_OPTIONS(.cleanup = LIBMQ_CLEANUP_COMPACT));
    struct libmq_producer *producer = open_producer(store);
    struct libmq_reader *reader;
    const struct libmq_message *message;
    for (const char *key = "abcdedf"; *key; key++)
        OK(libmq_produce_wait(producer, "t", 0, &(struct libmq_record){{key, 1}, .value = {key, 1}},
                              LIBMQ_FOREVER, NULL, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_reader_open(NULL, &reader, ERR));
    const int64_t offset = feed_slice(store, feed_slice(store, 0, reader, 0), reader, 0);
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(feed_slice(store, offset, reader, (uint8_t)_i), 7);

    char seen[8] = "";
    size_t count = 0;
    int rc;
    while ((rc = libmq_reader_next(reader, &message, ERR)) == 0)
        seen[count++] = (char)('0' + message->offset);
    FAILS(_i ? LIBMQ_ECORRUPT : LIBMQ_EAGAIN, rc);
    ck_assert_str_eq(seen, _i ? "01" : "012456");
    libmq_reader_close(reader);
    scene_end(&sim, store);
}
