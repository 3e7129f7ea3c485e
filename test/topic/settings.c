#include "base/bytes.h"
#include "support/random.h"
#include "support/store.h"
#include "topic/quantity.h"
#include "topic/topic.h"

TEST(topic_names_follow_kafkas_rule)
{
    static const char *const good[] = {"a", "Orders.v2_eu-1", "...", ".hidden", "_one", "-", "0"};
    static const char *const bad[] = {"",    ".",    "..",          "../x",      "a/b", "/a",
                                      "a b", "a\nb", "caf\xc3\xa9", "__journal", "a*"};
    for (size_t i = 0; i < LMQ_COUNT(good); i++)
        OK(libmq_topic_check(good[i], NULL, ERR));
    for (size_t i = 0; i < LMQ_COUNT(bad); i++) {
        FAILS(LIBMQ_EINVAL, libmq_topic_check(bad[i], NULL, ERR));
        SAYS("is not a valid topic name");
        ck_assert_ptr_null(strchr(test_error.message, '\n'));
    }
    char name[LIBMQ_MAX_TOPIC_NAME + 2] = {0};
    OK(libmq_topic_check(memset(name, 'x', LIBMQ_MAX_TOPIC_NAME), NULL, ERR));
    FAILS(LIBMQ_EINVAL, libmq_topic_check(memset(name, 'x', LIBMQ_MAX_TOPIC_NAME + 1), NULL, ERR));
    SAYS("longer than 249");
}

TEST(each_setting_has_a_text_form)
{
    struct libmq_topic_options options = {.size = sizeof options, .partitions = 3};
    OK(libmq_topic_options_set(&options, "durability", "buffered", ERR));
    OK(libmq_topic_options_set(&options, "partitioner", "murmur2", ERR));
    OK(libmq_topic_options_set(&options, "max.message.bytes", "1MB", ERR));
    OK(libmq_topic_options_set(&options, "segment.bytes", "64MiB", ERR));
    OK(libmq_topic_options_set(&options, "segment.ms", "60d", ERR));
    OK(libmq_topic_options_set(&options, "sync.interval.ms", "250", ERR));
    ck_assert_int_eq(options.partitions, 3);
    ck_assert_int_eq(options.durability, LIBMQ_BUFFERED);
    ck_assert_int_eq(options.partitioner, LIBMQ_PARTITIONER_MURMUR2);
    ck_assert_int_eq(options.max_message_bytes, 1000000);
    ck_assert_int_eq(options.segment_bytes, 64 << 20);
    ck_assert_int_eq(options.segment_ms, 5184000000);
    ck_assert_int_eq(options.sync_interval_ms, 250);
}

TEST(limits_and_policies_are_shown_in_one_form_whichever_was_given)
{
    static const struct {
        enum lmq_setting_id id;
        const char *name;
        const char *given;
        const char *shown;
        int64_t value;
    } cases[] = {
        {LMQ_SETTING_MAX_BYTES, "max.bytes", "67108864", "64MiB", 64 << 20},
        {LMQ_SETTING_MAX_BYTES, "max.bytes", "-1", "unlimited", LIBMQ_UNLIMITED},
        {LMQ_SETTING_RETENTION_MS, "retention.ms", "36h", "36h", 129600000},
        {LMQ_SETTING_RETENTION_MS, "retention.ms", "forever", "unlimited", LIBMQ_UNLIMITED},
        {LMQ_SETTING_RETENTION_BYTES, "retention.bytes", "2 GiB", "2GiB", INT64_C(2) << 30},
        {LMQ_SETTING_RETENTION_COMMITTED, "retention.committed", "true", "true", LIBMQ_ON},
        {LMQ_SETTING_RETENTION_COMMITTED, "retention.committed", "false", "false", 1},
        {LMQ_SETTING_CLEANUP, "cleanup.policy", "compact", "compact", LIBMQ_CLEANUP_COMPACT},
        {LMQ_SETTING_CLEANUP, "cleanup.policy", "delete,compact", "compact,delete",
         LIBMQ_CLEANUP_COMPACT_DELETE},
        {LMQ_SETTING_DELETE_RETENTION_MS, "delete.retention.ms", "1000", "1s", 1000},
        {LMQ_SETTING_WHEN_FULL, "when.full", "drop-oldest", "drop-oldest", LIBMQ_FULL_DROP_OLDEST},
        {LMQ_SETTING_COMPRESSION, "compression.type", "producer", "none", LIBMQ_COMPRESSION_NONE},
    };
    for (size_t i = 0; i < 2 * LMQ_COUNT(cases); i++) {
        const char *text = i % 2 ? cases[i / 2].shown : cases[i / 2].given;
        const enum lmq_setting_id id = cases[i / 2].id;
        struct libmq_topic_options options = {.size = sizeof options};
        struct lmq_entry entry = {0};
        test_context("%s=%s", cases[i / 2].name, text);
        OK(libmq_topic_options_set(&options, cases[i / 2].name, text, ERR));
        lmq_settings_apply(&entry, &options);
        REQUIRE(entry.settings[id] == cases[i / 2].value);
        ck_assert_str_eq(lmq_setting_text(id, entry.settings[id]).text, cases[i / 2].shown);
    }
}

TEST(a_switch_is_on_or_off_by_name_and_refuses_true)
{
    struct libmq_topic_options options = {.size = sizeof options, .retention_committed = true};
    FAILS(LIBMQ_EINVAL, libmq_topic_check("t", &options, ERR));
    SAYS("retention.committed can't be 1 or `true`: set it to LIBMQ_ON or LIBMQ_OFF");

    struct lmq_entry entry = {0};
    for (int on = 0; on < 3; on++) {
        OK(libmq_topic_options_set(&options, "retention.committed", on % 2 ? "true" : "false",
                                   ERR));
        ck_assert_int_eq(options.retention_committed, on % 2 ? LIBMQ_ON : LIBMQ_OFF);
        OK(libmq_topic_check("t", &options, ERR));
        lmq_settings_apply(&entry, &options);
        OK(lmq_settings_match(&entry, &options, ERR));
        ck_assert_int_eq(lmq_settings_as_options(&entry).retention_committed,
                         options.retention_committed);
    }
}

TEST(quantities_take_units_fractions_and_blanks)
{
    static const struct {
        const char *text;
        enum lmq_dimension dimension;
        int64_t value;
    } cases[] = {
        {"0", LMQ_BYTES, 0},
        {"010", LMQ_BYTES, 10},
        {"7B", LMQ_BYTES, 7},
        {"2kib", LMQ_BYTES, 2048},
        {"2KB", LMQ_BYTES, 2000},
        {" 1.5 GB\n", LMQ_BYTES, 1500000000},
        {"0.25TiB", LMQ_BYTES, INT64_C(1) << 38},
        {"9223372036854775807", LMQ_BYTES, INT64_MAX},
        {"5ms", LMQ_MILLISECONDS, 5},
        {"0.001s", LMQ_MILLISECONDS, 1},
        {"2m", LMQ_MILLISECONDS, 120000},
        {"2 min", LMQ_MILLISECONDS, 120000},
        {"1.5h", LMQ_MILLISECONDS, 5400000},
        {"1w", LMQ_MILLISECONDS, 604800000},
    };
    for (size_t i = 0; i < LMQ_COUNT(cases); i++) {
        int64_t value;
        test_context("\"%s\"", cases[i].text);
        REQUIRE(!lmq_quantity_parse(cases[i].text, cases[i].dimension, &value));
        REQUIRE(value == cases[i].value);
    }
}

static void format_and_parse(uint64_t seed)
{
    static const int64_t factors[] = {1, 1000, 1024, 60000, 1 << 20, 86400000};
    struct random random = {seed};
    const enum lmq_dimension dimension = seed % 2 ? LMQ_BYTES : LMQ_MILLISECONDS;
    const int64_t factor = factors[random_below(&random, LMQ_COUNT(factors))];
    const int64_t value = factor * (int64_t)random_below(&random, UINT64_C(1) << seed % 36);
    char text[24];
    int64_t parsed;
    lmq_quantity_format(value, dimension, text, sizeof text);
    REQUIRE(!lmq_quantity_parse(text, dimension, &parsed) && parsed == value);
}

TEST(a_formatted_quantity_parses_to_itself)
{
    for_each_seed(1000, format_and_parse);
}

TEST(bad_text_is_refused_with_the_way_out_and_changes_nothing)
{
    static const char *const cases[][3] = {
        {"segment.bytes", "", "must start with a number"},
        {"segment.bytes", "-1", "not negative"},
        {"segment.bytes", "64M", "the units are B, KiB"},
        {"segment.bytes", "7d", "the units are B, KiB"},
        {"segment.bytes", "1 MiB more", "the units are"},
        {"segment.bytes", "1e6", "the units are"},
        {"segment.bytes", "1.2.3MiB", "the units are"},
        {"segment.bytes", "2.000", "not a whole number of bytes"},
        {"segment.bytes", "1.3KiB", "not a whole number of bytes"},
        {"segment.bytes", "9223372036854775808", "too large"},
        {"segment.bytes", "9999999TiB", "too large"},
        {"segment.bytes", "1023", "from 1KiB to 1GiB"},
        {"segment.bytes", "1025MiB", "from 1KiB to 1GiB"},
        {"max.message.bytes", "4097MiB", "from 1 to 256MiB"},
        {"segment.ms", "0", "from 1ms to"},
        {"segment.ms", "1M", "the units are ms, s"},
        {"segment.ms", "0.0005s", "not a whole number of milliseconds"},
        {"sync.interval.ms", "2d", "from 1ms to 1d"},
        {"max.bytes", "1023KiB", "from 1MiB to"},
        {"retention.ms", "0", "or unlimited"},
        {"retention.bytes", "-2", "not negative"},
        {"delete.retention.ms", "forever", "must start with a number"},
        {"retention.committed", "-1", "the choices are false, true"},
        {"cleanup.policy", "compact,", "the choices are delete, compact"},
        {"compression.type", "brotli", "the choices are none, gzip, snappy, lz4, zstd"},
        {"durability", "1", "the choices are durable, buffered"},
        {"partitioner", "", "the choices are xxh3, murmur2"},
        {"segment_bytes", "1MiB", "the settings are durability, partitioner"},
    };
    static const struct libmq_topic_options untouched = {.size = sizeof untouched};
    for (size_t i = 0; i < LMQ_COUNT(cases); i++) {
        struct libmq_topic_options options = untouched;
        test_context("%s=%s", cases[i][0], cases[i][1]);
        FAILS(LIBMQ_EINVAL, libmq_topic_options_set(&options, cases[i][0], cases[i][1], ERR));
        SAYS(cases[i][0]);
        SAYS(cases[i][2]);
        ck_assert_mem_eq(&options, &untouched, sizeof options);
    }
}

TEST(a_setting_past_the_end_of_an_older_struct_is_not_written)
{
    struct libmq_topic_options options = {.size = offsetof(struct libmq_topic_options, segment_ms)};
    FAILS(LIBMQ_EINVAL, libmq_topic_options_set(&options, "segment.ms", "1s", ERR));
    ck_assert_int_eq(options.segment_ms, 0);
    OK(libmq_topic_options_set(&options, "segment.bytes", "1MiB", ERR));
}

static void assert_refused(const struct libmq_topic_options *options, const char *name)
{
    FAILS(LIBMQ_EINVAL, libmq_topic_check("t", options, ERR));
    SAYS(name);
}

TEST(a_field_out_of_range_is_refused_by_name)
{
    assert_refused(TOPIC_OPTIONS(.partitions = -1), "-1 partitions");
    assert_refused(TOPIC_OPTIONS(.partitions = LIBMQ_MAX_PARTITIONS + 1), "100001 partitions");
    assert_refused(TOPIC_OPTIONS(.durability = LIBMQ_MEMORY + 1), "durability");
    assert_refused(TOPIC_OPTIONS(.partitioner = LIBMQ_PARTITIONER_MURMUR2 + 1), "partitioner");
    assert_refused(TOPIC_OPTIONS(.max_message_bytes = INT32_MIN), "max.message.bytes");
    assert_refused(TOPIC_OPTIONS(.segment_bytes = INT64_MAX), "segment.bytes");
    assert_refused(TOPIC_OPTIONS(.segment_ms = INT64_MIN), "segment.ms");
    assert_refused(TOPIC_OPTIONS(.sync_interval_ms = -1), "sync.interval.ms");
    OK(libmq_topic_check("t", TOPIC_OPTIONS(.partitions = LIBMQ_MAX_PARTITIONS), ERR));
}
