/* The decoder's quick path must give just what its general one does. Neither looks at a CRC. */
#include "fuzz/fuzz.h"

#include "format/decoder.h"

void fuzz_make_seeds(void)
{
    fuzz_seed_batches();
}

static void compare(const uint8_t *data, size_t size, int64_t offset)
{
    struct lmq_decoder quick = {.max_batch_bytes = LMQ_MIB};
    struct lmq_decoder general = {.max_batch_bytes = LMQ_MIB};
    struct libmq_message got;
    struct libmq_message expected;
    enum lmq_decoded result;
    lmq_decoder_start(&quick, data, size, offset);
    lmq_decoder_start(&general, data, size, offset);
    do {
        lmq_decoder_forget(&quick);
        lmq_decoder_forget(&general);
        general.quick_end = general.at;
        result = lmq_decoder_next(&general, &expected);
        REQUIRE(lmq_decoder_next(&quick, &got) == result);
        REQUIRE(quick.at == general.at && quick.offset == general.offset);
        if (result == LMQ_DECODED_MESSAGE) {
            REQUIRE(fuzz_digest(&got, 0) == fuzz_digest(&expected, 0));
            REQUIRE(got.offset >= offset && got.offset < quick.batch.end_offset);
            offset = got.offset + 1;
        }
    } while (result == LMQ_DECODED_MESSAGE);

    REQUIRE(lmq_decoder_next(&quick, &got) == result);
    if (result != LMQ_DECODED_END)
        REQUIRE(lmq_decoder_fail(&quick, result, ERR) < 0 &&
                test_error.first_offset <= test_error.end_offset);
    lmq_decoder_free(&quick);
    lmq_decoder_free(&general);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    compare(data, size, 0);
    compare(data, size, 2);
}
