#include "support/broker.h"
#include "support/fixture.h"

#include "admin/import.h"
#include "support/sample.h"
#include "support/shortage.h"
#include "support/tree.h"
#include "topic/topic.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define PATHS(...)                                                                                 \
    (const char *const[]){__VA_ARGS__}, sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *)
#define IMPORT(store, ...) libmq_import(store, "t", 0, PATHS(__VA_ARGS__), &imported, ERR)
#define NUMBERS(...) (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / 8
#define TRANSACTIONAL(id) .attributes = LMQ_BATCH_TRANSACTIONAL, .producer_id = (id)

static int64_t imported;

/* Asserts that "t" holds just the soft values with these numbers, and closes the store. */
static void finish_with(struct libmq_store *store, const int64_t *numbers, size_t count)
{
    struct libmq_consumer *consumer = consumer_with(store, NULL);
    ck_assert_int_eq(imported, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        const struct libmq_message *message = next_message(consumer);
        test_context("record %zu", i);
        REQUIRE(message->offset == (int64_t)i && is_soft_value(message->value, numbers[i]));
        REQUIRE(message->timestamp == 1000 + numbers[i]);
    }
    ck_assert_int_eq(drain(consumer), 0);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

/* Imports a good file, too large to wait in a buffer, and then `log`. */
static void assert_refused(struct libmq_store *store, struct broker_log *log, int code,
                           size_t position, const char *words)
{
    static const uint8_t value[100];
    struct libmq_record records[1000];
    struct broker_log good = {0};
    char place[64];
    for (size_t i = 0; i < LMQ_COUNT(records); i++)
        records[i] = (struct libmq_record){.key = bytes_of("k"), .value = {value, sizeof value}};
    BROKER_ADD(&good, .records = records, .count = LMQ_COUNT(records));
    broker_save(&good, "good.log");
    broker_save(log, "bad.log");
    FAILS(code, IMPORT(store, "good.log", "bad.log"));
    snprintf(place, sizeof place, "\"bad.log\", byte %zu: ", position);
    SAYS(place);
    SAYS(words);
    REQUIRE(imported == 0 && end_offset(store, "t", 0) == 0);
}

CODEC_TEST(a_broker_s_files_are_appended_in_order_without_their_gaps)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {.next_offset = 100};
    BROKER_ADD(&log, .count = 2, .gap = 4, .codec = codec, .leader_epoch = 7, .producer_id = 42);
    BROKER_ADD(&log, .gap = 10, .producer_id = 42);
    log.next_offset += 80;
    BROKER_ADD(&log, .count = 1, .attributes = LMQ_BATCH_DELETE_HORIZON, .leader_epoch = -1);
    broker_save(&log, "a.log");
    broker_save(&log, "empty.log");
    BROKER_ADD(&log, .count = 2, .codec = codec);
    broker_pad(&log, LMQ_MIB + 3);
    broker_save(&log, "b.log");
    broker_pad(&log, 10);
    broker_save(&log, "zeros.log");
    OK(IMPORT(store, "a.log", "empty.log", "b.log", "zeros.log"));
    finish_with(store, NUMBERS(100, 105, 200, 201, 202));
}

DURABILITY_TEST(keys_values_headers_and_timestamps_are_kept)
{
    struct libmq_store *store = open_with("store", TOPIC_OPTIONS(.durability = DURABILITY));
    struct broker_log log = {0};
    struct random random = {1};
    for (int i = 0; i < 3000; i++) {
        struct sample sample;
        sample_draw(&random, &sample);
        BROKER_ADD(&log, .records = &sample.record, .count = 1);
    }
    const struct libmq_record times[] = {
        {.timestamp = -1}, {.timestamp = 0}, {.timestamp = INT64_MAX}, {.timestamp = 5}};
    BROKER_ADD(&log, .records = times, .count = 4);
    BROKER_ADD(&log, .records = times, .count = 2, .attributes = LMQ_BATCH_APPEND_TIME,
               .append_time = 777);
    broker_save(&log, "a.log");
    OK(IMPORT(store, "a.log"));

    struct libmq_consumer *consumer = consumer_with(store, NULL);
    random = (struct random){1};
    for (int i = 0; i < 3000; i++)
        REQUIRE(message_is_next(next_message(consumer), &random));
    for (size_t i = 0; i < 6; i++)
        ck_assert_int_eq(next_message(consumer)->timestamp, i < 4 ? times[i].timestamp : 777);
    REQUIRE(imported == 3006 && drain(consumer) == 0);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(records_with_no_timestamp_survive_rolls_a_reopen_and_a_verify)
{
    struct libmq_store *store = open_with("store", TOPIC_OPTIONS(.segment_bytes = 4096));
    struct broker_log log = {0};
    struct libmq_finding *findings;
    int64_t offset;
    for (int i = 0; i < 100; i++)
        BROKER_ADD(&log, .records = &(struct libmq_record){.value = soft_value(i), .timestamp = -1},
                   .count = 1);
    BROKER_ADD(&log, .count = 1);
    broker_save(&log, "a.log");
    OK(IMPORT(store, "a.log"));
    OK(libmq_close(store, ERR));
    OK(libmq_verify("store", NULL, &findings, ERR));
    REQUIRE(!findings && tree_count("store/t-0/*.log") > 1);
    store = open_read_only();
    OK(libmq_offset_at_time(store, "t", 0, 1, &offset, ERR));
    ck_assert_int_eq(offset, 100);
    OK(libmq_close(store, ERR));
}

/* Returns a bit for each codec that t-0's batches have. */
static unsigned stored_codecs(void)
{
    struct libmq_segment *segment;
    const struct libmq_batch_info *batch;
    unsigned codecs = 0;
    OK(libmq_segment_open(FIRST_SEGMENT, &segment, ERR));
    for (OK(libmq_segment_next_batch(segment, &batch, ERR)); batch;
         OK(libmq_segment_next_batch(segment, &batch, ERR))) {
        REQUIRE(!batch->problem && batch->bytes <= 64 * LMQ_KIB && batch->leader_epoch == 0);
        codecs |= 1U << batch->attributes;
    }
    libmq_segment_close(segment);
    return codecs;
}

CODEC_TEST(the_topic_s_codec_is_used_or_else_the_source_s)
{
    struct broker_log log = {0};
    BROKER_ADD(&log, .count = 1000);
    BROKER_ADD(&log, .count = 1000, .codec = codec);
    broker_save(&log, "a.log");
    for (int round = 0; round < 2; round++) {
        struct libmq_store *store =
            open_with("store", TOPIC_OPTIONS(.compression = round ? compression_of(codec) : 0));
        OK(IMPORT(store, "a.log"));
        OK(libmq_close(store, ERR));
        ck_assert_uint_eq(stored_codecs(), 1U << codec | (round ? 0 : 1U << LMQ_CODEC_NONE));
        REQUIRE(rename("store", round ? "second" : "first") == 0);
    }
}

TEST(a_record_larger_than_a_batch_keeps_its_place)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {0};
    uint8_t *value = test_realloc(NULL, 10 * LMQ_MIB);
    const size_t sizes[] = {8, 10 * LMQ_MIB, 64 * LMQ_KIB, 8, 30 * LMQ_KIB, 40 * LMQ_KIB};
    for (size_t i = 0; i < LMQ_COUNT(sizes); i++) {
        numbered_value(i, value, sizes[i]);
        BROKER_ADD(&log, .records = &(struct libmq_record){.value = {value, sizes[i]}}, .count = 1);
    }
    free(value);
    broker_save(&log, "a.log");
    OK(IMPORT(store, "a.log"));
    assert_numbered(store, "t", 0, LMQ_COUNT(sizes));
    OK(libmq_close(store, ERR));
}

TEST(any_partition_places_keys_by_the_partitioner_and_keeps_the_keyless_together)
{
    enum {
        PARTITIONS = 300,
        RECORDS = 60000 /* more than the buffers of all partitions may hold */
    };
    struct libmq_store *store =
        open_with(NULL, TOPIC_OPTIONS(.partitions = PARTITIONS, .memory_bytes = 256 * LMQ_MIB,
                                      .partitioner = LIBMQ_PARTITIONER_MURMUR2));
    struct broker_log log = {0};
    for (int64_t i = 0; i < RECORDS; i++) {
        const struct libmq_bytes key = {i % 10 ? &i : NULL, i % 10 ? sizeof i : 0};
        BROKER_ADD(&log, .records = &(struct libmq_record){key, soft_value(i), .timestamp = i},
                   .count = 1);
    }
    broker_save(&log, "a.log");
    OK(libmq_import(store, "t", LIBMQ_ANY_PARTITION, PATHS("a.log"), &imported, ERR));

    struct libmq_consumer *consumer = consumer_with(store, NULL);
    int64_t least[PARTITIONS] = {0};
    for (int i = 0; i < RECORDS; i++) {
        const struct libmq_message *message = next_message(consumer);
        REQUIRE(message->partition ==
                (message->key.data
                     ? lmq_partition_of(LIBMQ_PARTITIONER_MURMUR2, message->key, PARTITIONS)
                     : 0));
        REQUIRE(message->timestamp >= least[message->partition] &&
                is_soft_value(message->value, message->timestamp));
        least[message->partition] = message->timestamp + 1;
    }
    REQUIRE(imported == RECORDS && drain(consumer) == 0);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(only_committed_transactions_are_imported_and_no_marker)
{
    struct libmq_store *store = open_with("store", TOPIC_OPTIONS(.max_message_bytes = 200));
    const struct libmq_record too_large = {bytes_of("key"), soft_value(0), .timestamp = 1};
    struct broker_log log = {0};
    broker_mark(&log, 9, BROKER_ABORT);
    BROKER_ADD(&log, .count = 1, TRANSACTIONAL(9));
    BROKER_ADD(&log, .records = &too_large, .count = 1, TRANSACTIONAL(8));
    BROKER_ADD(&log, .count = 1);
    broker_mark(&log, 8, BROKER_LEADER_CHANGE);
    broker_save(&log, "a.log");
    BROKER_ADD(&log, .count = 1, TRANSACTIONAL(8));
    BROKER_ADD(&log, .count = 1, TRANSACTIONAL(9));
    broker_mark(&log, 8, BROKER_ABORT);
    BROKER_ADD(&log, .count = 1, TRANSACTIONAL(8));
    broker_mark(&log, 9, BROKER_COMMIT);
    broker_mark(&log, 8, BROKER_COMMIT);
    for (int i = 0; i < 20; i++) {
        BROKER_ADD(&log, .count = 1, TRANSACTIONAL(9));
        broker_mark(&log, 9, i == 17 ? BROKER_COMMIT : BROKER_ABORT);
    }
    BROKER_ADD(&log, .gap = 3, TRANSACTIONAL(7));
    BROKER_ADD(&log, .gap = 1, .attributes = LMQ_BATCH_TRANSACTIONAL | LMQ_BATCH_CONTROL);
    broker_save(&log, "b.log");
    OK(IMPORT(store, "a.log", "b.log"));
    finish_with(store, NUMBERS(1, 3, 6, 8, 45));
}

TEST(a_transaction_that_is_left_open_is_refused)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {.next_offset = 5000};
    BROKER_ADD(&log, .count = 1);
    const size_t position = BROKER_ADD(&log, .count = 1, TRANSACTIONAL(9));
    BROKER_ADD(&log, .count = 1, TRANSACTIONAL(3));
    assert_refused(store, &log, LIBMQ_EINVAL, position, "producer 9 begins here and is left open");

    log.next_offset = 0;
    broker_mark(&log, 9, BROKER_COMMIT);
    broker_mark(&log, 3, BROKER_COMMIT);
    broker_save(&log, "of-another-partition.log");
    FAILS(LIBMQ_EINVAL, IMPORT(store, "bad.log", "of-another-partition.log"));
    SAYS("left open");
    OK(libmq_close(store, ERR));
}

TEST(a_record_that_the_topic_refuses_stores_nothing)
{
    struct libmq_store *store = open_with(
        "store", TOPIC_OPTIONS(.max_message_bytes = 150, .cleanup = LIBMQ_CLEANUP_COMPACT));
    const struct libmq_header reserved = {bytes_of("libmq.delay"), {0}};
    const struct libmq_bytes key = bytes_of("key");
    const struct {
        struct libmq_record record;
        int code;
        const char *words;
    } cases[] = {
        {{.value = key}, LIBMQ_EINVAL, "offset 7: it has no key"},
        {{.key = soft_value(0)}, LIBMQ_ETOOBIG, "max.message.bytes is 150"},
        {{.key = key, .headers = &reserved, .header_count = 1}, LIBMQ_EINVAL, "reserved"},
        {{.key = key, .timestamp = -2}, LIBMQ_EINVAL, "negative timestamp"},
    };
    for (size_t i = 0; i < LMQ_COUNT(cases); i++) {
        struct broker_log log = {.next_offset = 7};
        BROKER_ADD(&log, .records = &cases[i].record, .count = 1);
        assert_refused(store, &log, cases[i].code, 0, cases[i].words);
        log.next_offset = 7;
        BROKER_ADD(&log, .records = &cases[i].record, .count = 1, TRANSACTIONAL(1));
        broker_mark(&log, 1, BROKER_COMMIT);
        assert_refused(store, &log, cases[i].code, 0, cases[i].words);
    }
    OK(libmq_close(store, ERR));
}

TEST(the_old_formats_and_unknown_features_are_refused_by_name)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {0};
    broker_add_old(&log, 0, "");
    assert_refused(store, &log, LIBMQ_EUNSUPPORTED, 0, "magic 0");
    BROKER_ADD(&log, .count = 1);
    const size_t position = log.bytes.size;
    broker_add_old(&log, 1, "from before the upgrade");
    BROKER_ADD(&log, .count = 1);
    assert_refused(store, &log, LIBMQ_EUNSUPPORTED, position, "magic 1");
    BROKER_ADD(&log, .count = 1, .attributes = 0x80);
    assert_refused(store, &log, LIBMQ_EUNSUPPORTED, 0, "attributes 0x80");
    BROKER_ADD(&log, .count = 1, .attributes = 6);
    assert_refused(store, &log, LIBMQ_EUNSUPPORTED, 0, "an unknown codec");
    OK(libmq_close(store, ERR));
}

static size_t add_two_batches(struct broker_log *log)
{
    BROKER_ADD(log, .count = 1);
    return BROKER_ADD(log, .count = 1);
}

TEST(damage_and_torn_tails_are_refused_with_their_place)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {0};
    const size_t second = add_two_batches(&log);
    log.bytes.data[second + 100] ^= 1;
    assert_refused(store, &log, LIBMQ_ECORRUPT, second, "checksum");
    add_two_batches(&log);
    log.bytes.size--;
    assert_refused(store, &log, LIBMQ_ECORRUPT, second, "past the end");
    add_two_batches(&log);
    log.bytes.size = second + 20;
    assert_refused(store, &log, LIBMQ_ECORRUPT, second, "damaged or torn");
    BROKER_ADD(&log, .count = 1);
    broker_pad(&log, LMQ_MIB);
    lmq_put(&log.bytes, "x", 1);
    assert_refused(store, &log, LIBMQ_ECORRUPT, second, "damaged or torn");
    BROKER_ADD(&log, .count = 1, .attributes = LMQ_BATCH_CONTROL);
    assert_refused(store, &log, LIBMQ_ECORRUPT, 0, "a control record has no type");
    OK(libmq_close(store, ERR));
}

TEST(a_file_that_is_no_segment_is_not_taken_for_an_old_one)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {0};
    lmq_put(&log.bytes, "version: 0\n", 11);
    assert_refused(store, &log, LIBMQ_ECORRUPT, 0, "give only the segments");
    for (uint32_t i = 1; i < 1000; i++) {
        uint8_t index_entry[8];
        lmq_store32(index_entry, 20 * i);
        lmq_store32(index_entry + 4, 4200 * i);
        lmq_put(&log.bytes, index_entry, sizeof index_entry);
    }
    assert_refused(store, &log, LIBMQ_ECORRUPT, 0, "give only the segments");
    OK(libmq_close(store, ERR));
}

static int (*real_open)(struct lmq_io *, const char *, enum lmq_open_how);
static struct broker_log replacement;
static int opens;

static int open_and_replace(struct lmq_io *io, const char *path, enum lmq_open_how how)
{
    if (++opens == 2)
        broker_save(&replacement, path);
    return real_open(io, path, how);
}

LOOP_TEST(a_file_that_grows_is_imported_as_it_was_checked_and_one_that_changes_fails, 2)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {0};
    struct lmq_io *io = lmq_posix_new();
    BROKER_ADD(&log, .count = 2);
    broker_pad(&log, 4096);
    broker_save(&log, "a.log");
    replacement = (struct broker_log){.next_offset = _i};
    BROKER_ADD(&replacement, .count = 2);
    BROKER_ADD(&replacement, .count = 2, TRANSACTIONAL(1));
    opens = 0;
    real_open = io->open;
    io->open = open_and_replace;
    FAILS(_i ? LIBMQ_EIO : 0, lmq_import(io, store, "t", 0, PATHS("a.log"), &imported, ERR));
    io->destroy(io);
    if (_i)
        SAYS("changed during the import");
    finish_with(store, (const int64_t[]){0, 1}, _i ? 0 : 2);
}

TEST(a_failure_midway_counts_what_was_stored)
{
    struct libmq_store *store =
        open_with(NULL, TOPIC_OPTIONS(.memory_bytes = SMALL_BOUND, .when_full = LIBMQ_FULL_REJECT));
    struct broker_log log = {0};
    BROKER_ADD(&log, .count = 5000);
    broker_save(&log, "a.log");
    FAILS(LIBMQ_EFULL, IMPORT(store, "a.log"));
    REQUIRE(imported > 0 && imported == end_offset(store, "t", 0));
    OK(libmq_close(store, ERR));

    store = open_with("store", NULL);
    const rlim_t limit = set_limit(RLIMIT_FSIZE, 300 * LMQ_KIB);
    FAILS(LIBMQ_ENOTWRITTEN, IMPORT(store, "a.log"));
    set_limit(RLIMIT_FSIZE, limit);
    REQUIRE(imported < 5000 && imported == end_offset(store, "t", 0));
    OK(libmq_close(store, ERR));
}

TEST(each_allocation_may_fail)
{
    struct libmq_store *store = open_with(NULL, NULL);
    struct broker_log log = {0};
    BROKER_ADD(&log, .count = 400, TRANSACTIONAL(1));
    broker_mark(&log, 1, BROKER_COMMIT);
    broker_save(&log, "a.log");
    bool failed = true;
    for (long successes = 0; failed; successes++) {
        const int64_t before = end_offset(store, "t", 0);
        test_context("allocation %ld", successes);
        shortage_arm(SHORTAGE_OF_MEMORY, successes);
        const int rc = IMPORT(store, "a.log");
        failed = shortage_disarm(SHORTAGE_OF_MEMORY);
        REQUIRE(rc == 0 ? imported == 400 : failed);
        REQUIRE(end_offset(store, "t", 0) == before + imported);
    }
    OK(libmq_close(store, ERR));
}

TEST(an_import_needs_a_writable_store_a_topic_a_partition_and_files)
{
    struct libmq_store *store = open_with("store", NULL);
    tree_write("a.log", "");
    OK(libmq_import(store, "t", 0, NULL, 0, NULL, NULL));
    FAILS(LIBMQ_EINVAL, IMPORT(NULL, "a.log"));
    FAILS(LIBMQ_EINVAL, IMPORT(store, "a.log", NULL));
    FAILS(LIBMQ_EINVAL, libmq_import(store, NULL, 0, PATHS("a.log"), NULL, ERR));
    FAILS(LIBMQ_EINVAL, libmq_import(store, "t", 0, NULL, 1, NULL, ERR));
    FAILS(LIBMQ_ENOTOPIC, libmq_import(store, "u", 0, PATHS("a.log"), NULL, ERR));
    FAILS(LIBMQ_ENOPARTITION, libmq_import(store, "t", 1, PATHS("a.log"), NULL, ERR));
    FAILS(LIBMQ_ENOPARTITION, libmq_import(store, "t", -2, PATHS("a.log"), NULL, ERR));
    FAILS(LIBMQ_EIO, IMPORT(store, "a.log", "nothing.log"));
    SAYS("\"nothing.log\": No such file");
    FAILS(LIBMQ_EIO, IMPORT(store, "."));
    OK(libmq_close(store, ERR));
    store = open_read_only();
    FAILS(LIBMQ_EREADONLY, IMPORT(store, "a.log"));
    OK(libmq_close(store, ERR));
}

TEST(a_missing_segment_does_not_turn_an_abort_into_a_commit)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {0};
    BROKER_ADD(&log, .count = 1, TRANSACTIONAL(9));
    broker_save(&log, "a.log");
    broker_mark(&log, 9, BROKER_ABORT);
    broker_save(&log, "b.log");
    BROKER_ADD(&log, .count = 1, TRANSACTIONAL(9));
    broker_mark(&log, 9, BROKER_COMMIT);
    broker_save(&log, "c.log");
    FAILS(LIBMQ_EINVAL, IMPORT(store, "a.log", "c.log"));
    SAYS("offsets 1-1 are missing");
    OK(IMPORT(store, "a.log", "b.log", "c.log"));
    finish_with(store, NUMBERS(2));
}

TEST(records_before_a_broker_s_log_start_offset_are_left_out)
{
    struct libmq_store *store = open_with("store", NULL);
    struct broker_log log = {0};
    REQUIRE(mkdir("my-topic-1", 0700) == 0);
    BROKER_ADD(&log, .count = 2);
    BROKER_ADD(&log, .count = 3);
    broker_save(&log, "my-topic-1/00000000000000000000.log");
    FILE *checkpoint = fopen("log-start-offset-checkpoint", "we");
    REQUIRE(checkpoint != NULL);
    fputs("0\n3\nmy-topic 1 3\nmy-topic 10 4\nnot-my-topic 1 1\n", checkpoint);
    REQUIRE(fclose(checkpoint) == 0);
    OK(IMPORT(store, "my-topic-1/./00000000000000000000.log"));
    finish_with(store, NUMBERS(3, 4));
}
