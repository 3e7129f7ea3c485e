/* libmq_segment must account for every byte of any file, once. */
#include "fuzz/fuzz.h"

#include "admin/admin.h"
#include "format/codec.h"
#include "sim/scene.h"

void fuzz_make_seeds(void)
{
    fuzz_seed_batches();
}

static void read_records(struct libmq_segment *segment, const struct libmq_batch_info *batch)
{
    const struct libmq_message *message;
    int32_t count = 0;
    int rc;
    while ((rc = libmq_segment_next_record(segment, &message, ERR)) == 0 && message) {
        REQUIRE(message->offset >= batch->first_offset && message->offset < batch->end_offset);
        fuzz_digest(message, 0);
        count++;
    }
    const bool is_silent = batch->problem || batch->attributes & LMQ_BATCH_CONTROL;
    const enum lmq_codec codec = (enum lmq_codec)(batch->attributes & LMQ_BATCH_CODEC);
    if (rc == 0)
        REQUIRE(count == (is_silent ? 0 : batch->records));
    else
        FAILS(lmq_codec_check(codec, NULL) != 0 ? LIBMQ_EUNSUPPORTED : LIBMQ_ECORRUPT, rc);
}

static void dump(const uint8_t *data, size_t size)
{
    struct sim sim;
    struct libmq_segment *segment;
    sim_init(&sim, 1);
    sim_make(&sim.disk, sim.disk.root, "store", true);
    file_put(&sim, "file", data, size);
    struct lmq_io *io = sim_io(&sim, false);
    REQUIRE(io->attach(io, "store", false) == 0);
    OK(lmq_segment_file_open(io, "file", &segment, ERR));

    uint64_t position = 0;
    for (;;) {
        const struct libmq_batch_info *batch;
        OK(libmq_segment_next_batch(segment, &batch, ERR));
        if (!batch)
            break;
        REQUIRE((uint64_t)batch->position == position && batch->bytes > 0);
        position += batch->bytes;
        read_records(segment, batch);
    }
    REQUIRE(position == size);
    libmq_segment_close(segment);
    sim_free(&sim);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    fuzz_batches(data, size, dump);
}
