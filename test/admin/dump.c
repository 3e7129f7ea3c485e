#include "admin/admin.h"
#include "admin/fixture.h"
#include "support/broker.h"

#include <sys/stat.h>

#define FILE_NAME "t-0/00000000000000000021.log"
#define BATCHES (PER_SEGMENT / PER_BATCH)

static struct sim sim;

/* Returns the offsets of the records. The stretches must cover the file. */
static uint64_t dump(size_t *problems, const char **last_problem)
{
    struct libmq_segment *segment;
    const struct libmq_batch_info *batch;
    const struct libmq_message *message;
    uint64_t numbers = 0;
    uint64_t position = 0;
    *problems = 0;
    OK(lmq_segment_file_open(sim_io(&sim, false), "store/" FILE_NAME, &segment, ERR));
    for (OK(libmq_segment_next_batch(segment, &batch, ERR)); batch;
         OK(libmq_segment_next_batch(segment, &batch, ERR))) {
        REQUIRE(batch->position == (int64_t)position && batch->bytes > 0);
        position += batch->bytes;
        int32_t records = 0;
        for (OK(libmq_segment_next_record(segment, &message, ERR)); message;
             OK(libmq_segment_next_record(segment, &message, ERR))) {
            REQUIRE(message->offset == batch->first_offset + records++ &&
                    message->timestamp <= batch->max_timestamp);
            numbers |= UINT64_C(1) << number_of(message->value);
        }
        REQUIRE(records == (batch->problem ? 0 : batch->records));
        *problems += batch->problem != NULL;
        *last_problem = batch->problem ? batch->problem : *last_problem;
    }
    REQUIRE(position == file_bytes(&sim, FILE_NAME)->size);
    libmq_segment_close(segment);
    return numbers;
}

TEST(every_batch_and_record_is_shown_and_damage_is_stepped_over)
{
    const uint64_t all = offsets_between(PER_SEGMENT, 2 * PER_SEGMENT);
    const char *problem = NULL;
    size_t problems;
    stage_store(&sim, 1);
    ck_assert(dump(&problems, &problem) == all && problems == 0);
    for (size_t at = 0; at < BATCHES * BATCH_BYTES; at++) {
        test_context("byte %zu", at);
        const size_t within = at % BATCH_BYTES;
        const int64_t first = PER_SEGMENT + (int64_t)(at / BATCH_BYTES) * PER_BATCH;
        /* Kafka's own files have gaps in their offsets, and leader epochs. */
        const bool is_allowed = within < 8 || (within >= 12 && within < 16);
        file_flip(&sim, FILE_NAME, 8 * at);
        REQUIRE(dump(&problems, &problem) ==
                (is_allowed ? all : all & ~offsets_between(first, first + PER_BATCH)));
        REQUIRE(problems == !is_allowed);
        file_flip(&sim, FILE_NAME, 8 * at);
    }
    ck_assert_str_eq(problem, "its checksum is wrong");
    file_cut(&sim, FILE_NAME, 2 * BATCH_BYTES - 1);
    dump(&problems, &problem);
    ck_assert_str_eq(problem, "it runs past the end of the file");
    file_put(&sim, FILE_NAME, "text", 4);
    ck_assert_uint_eq(dump(&problems, &problem), 0);
    ck_assert_str_eq(problem, "it is not a record batch");
    sim_free(&sim);
}

CODEC_TEST(a_broker_s_old_messages_compressed_batches_and_zeros_are_told_apart)
{
    static const char *const problems[] = {"magic 0", "magic 1", NULL, "zeros to the end"};
    struct broker_log log = {0};
    struct libmq_segment *segment;
    const struct libmq_batch_info *batch;
    const struct libmq_message *message;
    broker_add_old(&log, 0, "first");
    broker_add_old(&log, 0, "second");
    broker_add_old(&log, 1, "third");
    BROKER_ADD(&log, .count = 1, .codec = codec);
    broker_pad(&log, LMQ_MIB);
    broker_save(&log, "a.log");
    OK(libmq_segment_open("a.log", &segment, ERR));
    for (size_t i = 0; i < LMQ_COUNT(problems); i++) {
        OK(libmq_segment_next_batch(segment, &batch, ERR));
        OK(libmq_segment_next_record(segment, &message, ERR));
        REQUIRE(problems[i] ? !message && strstr(batch->problem, problems[i])
                            : !batch->problem && is_soft_value(message->value, 3));
    }
    ck_assert_uint_eq(batch->bytes, LMQ_MIB);
    OK(libmq_segment_next_batch(segment, &batch, ERR));
    REQUIRE(!batch);
    libmq_segment_close(segment);
}

TEST(each_batch_says_how_its_transaction_ends_unless_damage_may_hide_that)
{
    struct broker_log log = {0};
    const struct broker_batch of_7 = {
        .count = 1, .attributes = LMQ_BATCH_TRANSACTIONAL, .producer_id = 7};
    struct broker_batch of_8 = of_7;
    of_8.producer_id = 8;
    broker_add(&log, &of_7);
    broker_add(&log, &of_8);
    broker_mark(&log, 8, BROKER_COMMIT);
    broker_add(&log, &of_7);
    broker_mark(&log, 7, BROKER_ABORT);
    broker_add(&log, &of_8);
    broker_mark(&log, 8, BROKER_ABORT);
    log.bytes.data[log.bytes.size - 1] ^= 1;
    broker_add(&log, &of_8);
    broker_add(&log, &of_7);
    broker_mark(&log, 7, BROKER_ABORT);
    broker_mark(&log, 8, BROKER_COMMIT);
    broker_add(&log, &of_7);
    broker_save(&log, "a.log");

    struct libmq_segment *segment;
    const struct libmq_batch_info *batch;
    OK(libmq_segment_open("a.log", &segment, ERR));
    for (const char *expected = "a..a.u!.a..u"; *expected; expected++) {
        OK(libmq_segment_next_batch(segment, &batch, ERR));
        test_context("from %s", expected);
        REQUIRE(batch->aborted == (*expected == 'a') && batch->undecided == (*expected == 'u'));
        REQUIRE((batch->problem != NULL) == (*expected == '!'));
    }
    libmq_segment_close(segment);
}

TEST(a_bad_path_or_argument_is_refused)
{
    struct libmq_segment *segment;
    const struct libmq_batch_info *batch;
    const struct libmq_message *message;
    FAILS(LIBMQ_EIO, libmq_segment_open("nothing.log", &segment, ERR));
    SAYS("\"nothing.log\": No such file");
    FAILS(LIBMQ_EINVAL, libmq_segment_open(NULL, &segment, ERR));
    FAILS(LIBMQ_EINVAL, libmq_segment_open("x", NULL, ERR));
    FAILS(LIBMQ_EINVAL, libmq_segment_next_batch(NULL, &batch, ERR));
    FAILS(LIBMQ_EINVAL, libmq_segment_next_record(NULL, &message, ERR));
    FAILS(LIBMQ_EIO, libmq_segment_open(".", &segment, ERR));
    SAYS("Is a directory");
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    FAILS(LIBMQ_EIO, libmq_segment_open("pipe", &segment, ERR));
    libmq_segment_close(NULL);
}
