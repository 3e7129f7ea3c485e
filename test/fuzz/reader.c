/* A reader must give the same messages, and end the same way, however its input is split. */
#include "fuzz/fuzz.h"

#include "base/bytes.h"
#include "support/random.h"

struct outcome {
    int rc;
    uint64_t digest;
    int64_t next_offset;
    size_t pending;
};

void fuzz_make_seeds(void)
{
    fuzz_seed_batches();
}

static void take(struct libmq_reader *reader, uint64_t limit, struct outcome *outcome)
{
    const struct libmq_message *message;
    while (limit-- > 0 && (outcome->rc = libmq_reader_next(reader, &message, ERR)) == 0) {
        REQUIRE(message->offset >= outcome->next_offset);
        outcome->next_offset = message->offset + 1;
        outcome->digest = fuzz_digest(message, outcome->digest);
    }
}

/* Between pieces it takes only a few messages, so that some arrive in the middle of a batch. */
static struct outcome read_stream(const uint8_t *data, size_t size, int64_t first_offset,
                                  bool in_pieces)
{
    struct random random = {size};
    struct outcome outcome = {.next_offset = first_offset};
    const struct libmq_reader_options options = {.size = sizeof options,
                                                 .first_offset = first_offset};
    struct libmq_reader *reader;
    OK(libmq_reader_open(&options, &reader, ERR));
    for (size_t fed = 0, piece; fed < size; fed += piece) {
        piece = in_pieces ? 1 + (size_t)random_below(&random, 8 + size / 8) : size;
        piece = LMQ_MIN(piece, size - fed);
        OK(libmq_reader_feed(reader, data + fed, piece, ERR));
        take(reader, random_below(&random, 4), &outcome);
    }
    take(reader, UINT64_MAX, &outcome);
    outcome.pending = libmq_reader_pending(reader);
    libmq_reader_close(reader);
    return outcome;
}

static void compare(const uint8_t *data, size_t size)
{
    for (int64_t first_offset = 0; first_offset <= 2; first_offset += 2) {
        const struct outcome whole = read_stream(data, size, first_offset, false);
        const struct outcome split = read_stream(data, size, first_offset, true);
        REQUIRE(whole.rc == LIBMQ_EAGAIN || whole.rc == LIBMQ_ECORRUPT ||
                whole.rc == LIBMQ_ETOOBIG || whole.rc == LIBMQ_EUNSUPPORTED);
        REQUIRE(split.rc == whole.rc && split.digest == whole.digest);
        REQUIRE(split.pending == whole.pending && whole.pending <= size);
    }
}

void fuzz_run(const uint8_t *data, size_t size)
{
    fuzz_batches(data, size, compare);
}
