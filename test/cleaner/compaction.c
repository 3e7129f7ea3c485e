/* Compaction, on the simulated machine. Each record's value is its offset. */
#include "cleaner/removal.h"

#include "admin/admin.h"
#include "store/store.h"
#include "support/shortage.h"

#include <errno.h>
#include <stdlib.h>

#define COMPACTED(...) TOPIC_OPTIONS(.cleanup = LIBMQ_CLEANUP_COMPACT, __VA_ARGS__)
#define MAX_KEYS 20000
#define NONE (-1)

static struct sim sim;

/* What a reader should end up with: the offset of each key's value. */
static int64_t latest[MAX_KEYS];
static int64_t appended;

static struct libmq_store *start(const struct libmq_topic_options *options)
{
    memset(latest, NONE, sizeof latest);
    appended = 0;
    return scene_start(&sim, 1, options);
}

static void put(struct libmq_producer *producer, uint32_t key, bool deletes)
{
    uint8_t value[40];
    numbered_value((uint64_t)appended, value, sizeof value);
    const struct libmq_record record = {
        .key = {&key, sizeof key},
        .value = {deletes ? NULL : value, deletes ? 0 : sizeof value},
        .headers = &(struct libmq_header){bytes_of("h"), {&key, sizeof key}},
        .header_count = 1,
        .timestamp = 1000 + appended};
    OK(libmq_produce(producer, "t", 0, &record, ERR));
    latest[key] = deletes ? NONE : appended;
    appended++;
}

/* Writes or deletes `count` keys in turn, going round those from `first` up to `end`. */
static void put_many(struct libmq_store *store, uint32_t first, uint32_t end, uint32_t count,
                     bool deletes)
{
    struct libmq_producer *producer = open_producer(store);
    for (uint32_t i = 0; i < count; i++) {
        put(producer, first + i % (end - first), deletes);
        if (i % 50 == 49)
            OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
}

static void take(const struct libmq_message *message, int64_t *seen)
{
    uint32_t key;
    REQUIRE(message->key.size == sizeof key && message->timestamp == 1000 + message->offset);
    memcpy(&key, message->key.data, sizeof key);
    REQUIRE(message->header_count == 1 && memcmp(message->headers->value.data, &key, 4) == 0);
    REQUIRE(!message->value.data || number_of(message->value) == (uint64_t)message->offset);
    seen[key] = message->value.data ? message->offset : NONE;
}

/* Asserts that the log leads to the latest values, and returns how many records it has. */
static int64_t replay(struct libmq_store *store)
{
    static int64_t seen[MAX_KEYS];
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const struct libmq_message *message;
    int64_t count = 0;
    int rc;
    memset(seen, NONE, sizeof seen);
    for (int64_t last = -1; (rc = libmq_poll(consumer, 0, &message, ERR)) == 0; count++) {
        REQUIRE(message->offset > last);
        last = message->offset;
        take(message, seen);
    }
    FAILS(LIBMQ_ETIMEDOUT, rc);
    OK(libmq_consumer_close(consumer, ERR));
    REQUIRE(memcmp(seen, latest, sizeof seen) == 0);
    const struct libmq_partition_info info = partition_of(store, "t", 0);
    REQUIRE(info.records == count && info.end_offset == appended);
    return count;
}

LOOP_TEST(only_the_latest_record_of_each_key_stays_under_its_own_offset, 5)
{
    const enum libmq_compression compression = (enum libmq_compression)(_i + 1);
    if (libmq_topic_check("t", TOPIC_OPTIONS(.compression = compression), ERR) != 0)
        test_skip(test_error.message);
    struct libmq_store *store =
        start(COMPACTED(.segment_bytes = 8 * KIB, .compression = compression));
    put_many(store, 0, 300, 300, false);
    put_many(store, 100, 150, 3000, false);
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), 300);
    ck_assert_int_eq(counted(store, "store_compacted_records"), 3000);
    ck_assert_int_le(partition_of(store, "t", 0).segments, 5);
    scene_cut_power(&sim, store);
    assert_verifies(&sim);
    store = scene_open(&sim);
    ck_assert_int_eq(replay(store), 300);
    scene_end(&sim, store);
}

TEST(it_runs_in_the_background_and_then_rests)
{
    struct libmq_store *store = start(COMPACTED(.segment_bytes = 16 * KIB));
    for (int round = 0; round < 40; round++) {
        put_many(store, 0, 200, 500, false);
        sim_run(store, 200);
        REQUIRE(directory_bytes(&sim, "t-0") < 80 * KIB);
    }
    ck_assert_int_lt(replay(store), 1000);
    /* The last segment has its turn once segment.ms has passed. */
    sim_run(store, 8 * 24 * HOUR_MS);
    ck_assert_int_eq(replay(store), 200);
    const uint64_t calls = sim.calls;
    sim_run(store, YEAR_MS);
    ck_assert_uint_eq(sim.calls, calls);
    scene_end(&sim, store);
}

TEST(records_younger_than_the_minimum_lag_stay_and_remove_no_others)
{
    struct libmq_store *store = start(COMPACTED(.min_compaction_lag_ms = HOUR_MS));
    put_many(store, 0, 10, 30, false);
    OK(libmq_clean(store, "t", ERR));
    sim_run(store, HOUR_MS - MINUTE_MS);
    put_many(store, 0, 10, 20, false);
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), 50);
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    sim_run(store, 2 * MINUTE_MS);
    ck_assert_int_eq(replay(store), 30);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.min_compaction_lag_ms = LIBMQ_UNLIMITED), ERR));
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), 10);
    scene_end(&sim, store);
}

LOOP_TEST(a_quiet_partition_is_compacted_by_the_maximum_lag, 2)
{
    struct libmq_store *store = start(
        COMPACTED(.max_compaction_lag_ms = HOUR_MS, .min_compaction_lag_ms = 40 * MINUTE_MS * _i));
    put_many(store, 0, 1000, 1000, false);
    sim_run(store, 2 * HOUR_MS);
    put_many(store, 0, 10, 30, false);
    sim_run(store, 30 * MINUTE_MS);
    put_many(store, 1000, 1001, 1, false);
    ck_assert_int_eq(replay(store), 1031);
    sim_run(store, 31 * MINUTE_MS);
    ck_assert_int_eq(replay(store), 1001);
    sim_run(store, 2 * HOUR_MS);
    const uint64_t calls = sim.calls;
    sim_run(store, YEAR_MS);
    ck_assert_uint_eq(sim.calls, calls);
    scene_end(&sim, store);
}

TEST(a_tombstone_stays_for_its_grace_from_when_its_key_s_records_went)
{
    struct libmq_store *store = start(COMPACTED(.delete_retention_ms = HOUR_MS));
    put_many(store, 0, 10, 10, false);
    put_many(store, 0, 4, 4, true);
    sim_run(store, 5 * HOUR_MS);
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), 10);
    OK(libmq_close(store, ERR));
    store = scene_open(&sim);
    sim_run(store, HOUR_MS - MINUTE_MS);
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), 10);
    sim_run(store, 2 * MINUTE_MS);
    ck_assert_int_eq(replay(store), 6);
    scene_end(&sim, store);
}

TEST(a_log_of_nothing_but_deleted_keys_keeps_its_offsets)
{
    struct libmq_store *store = start(COMPACTED(.delete_retention_ms = 1));
    int64_t offset;
    put_many(store, 0, 10, 10, false);
    put_many(store, 0, 10, 10, true);
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), 0);
    put_many(store, 0, 1, 1, false);
    OK(libmq_offset_at_time(store, "t", 0, 1, &offset, ERR));
    ck_assert_int_eq(offset, 20);
    ck_assert_int_eq(replay(store), 1);
    scene_end(&sim, store);
}

TEST(any_number_of_keys_is_compacted_within_the_memory_budget)
{
    OK(libmq_close(start(COMPACTED(.segment_bytes = 256 * KIB)), ERR));
    struct libmq_store *store;
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = 256 * KIB), &store, ERR));
    put_many(store, 0, MAX_KEYS, 2 * MAX_KEYS, false);
    checkpoint(store);
    uint64_t most = 0;
    for (int i = 0; i < 2000; i++) {
        sim_step(store);
        most = LMQ_MAX(most, stats_of(store).memory_bytes);
    }
    ck_assert(most > 0 && most <= 128 * KIB);
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), MAX_KEYS);
    scene_end(&sim, store);
}

/* The map then holds about 4,000 keys. */
static struct libmq_store *start_with_least_memory(const struct libmq_topic_options *options)
{
    struct libmq_store *store;
    OK(libmq_close(start(options), ERR));
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = 256 * KIB), &store, ERR));
    return store;
}

/* Returns how many rewrites of a segment a clean makes. */
static int64_t count_rewrites(struct libmq_store *store)
{
    const struct lmq_log *log =
        lmq_topic_log(lmq_catalogue_find(lmq_store_catalogue(store), "t"), 0);
    OK(libmq_topic_alter(store, "t", COMPACTED(.delete_retention_ms = YEAR_MS), ERR));
    OK(libmq_clean(store, "t", ERR));
    return lmq_files_cleanup(lmq_log_files(log))->generation;
}

/* In the later cases, the scratch files would take too much of the topic's cap or of the disk. */
LOOP_TEST(more_keys_than_the_map_holds_take_one_pass_if_there_is_room_on_disk, 3)
{
    struct libmq_store *store = start_with_least_memory(TOPIC_OPTIONS(.segment_bytes = 128 * KIB));
    put_many(store, 0, MAX_KEYS, 2 * MAX_KEYS, false);
    put_many(store, 100, 200, 100, true);
    checkpoint(store);
    if (_i == 2)
        sim.disk.capacity = sim.disk.used + 2600 * KIB;
    if (_i == 1)
        OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.max_bytes = 3500 * KIB), ERR));
    const int64_t rewrites = count_rewrites(store);
    ck_assert(_i ? rewrites > 1 : rewrites == 1);
    ck_assert_int_eq(replay(store), MAX_KEYS);
    OK(libmq_close(store, ERR));
    assert_verifies(&sim);
    sim_free(&sim);
}

/* Cleans "t" with a fault at this call, and returns whether it struck. SIM_NOTHING stands for a
 * shortage of memory. */
static bool clean_with_fault(struct libmq_store *store, enum sim_event event, long call, int number)
{
    sim.trap = (struct sim_trap){event, SIM_ANY, .after = call, .number = number};
    if (event == SIM_NOTHING)
        shortage_arm(SHORTAGE_OF_MEMORY, call);
    libmq_clean(store, "t", NULL);
    const bool struck =
        event == SIM_NOTHING ? shortage_disarm(SHORTAGE_OF_MEMORY) : !sim.trap.event;
    sim_heal(&sim);
    return struck;
}

/* With SIM_NOTHING it is an allocation that fails. */
static bool strike_spool_at(enum sim_event event, long call)
{
    const uint32_t keys = 5000;
    struct libmq_store *store = start_with_least_memory(NULL);
    struct libmq_producer *producer = open_producer(store);
    for (uint32_t i = 0; i < keys + 1000; i++)
        put(producer, i % keys, i >= keys + 900);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_topic_alter(store, "t", COMPACTED(.delete_retention_ms = 1), ERR));
    const bool struck = clean_with_fault(store, event, call, call % 2 ? EIO : ENOSPC);
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    replay(store);
    OK(libmq_close(store, ERR));
    assert_verifies(&sim);
    sim_free(&sim);
    return struck;
}

LOOP_TEST(a_crash_or_failure_beside_the_scratch_files_keeps_each_latest_value, 3)
{
    static const enum sim_event events[] = {SIM_POWER_CUT, SIM_FAIL, SIM_NOTHING};
    long call = 0;
    do
        test_context("call %ld", call);
    while (strike_spool_at(events[_i], call += stride() * (long)rounds(_i == 2 ? 2 : 5, 1)));
    ck_assert_int_gt(call, 50);
}

TEST(a_keyless_record_is_refused_but_one_from_before_is_kept)
{
    struct libmq_store *store = start(NULL);
    struct libmq_producer *producer = open_producer(store);
    OK(libmq_produce(producer, "t", 0, TEXT_RECORD("old"), ERR));
    OK(libmq_topic_alter(store, "t", COMPACTED(), ERR));
    FAILS(LIBMQ_EINVAL, libmq_produce(producer, "t", 0, TEXT_RECORD("new"), ERR));
    SAYS("is compacted, so each record needs a key");
    for (int i = 0; i < 3; i++)
        OK(libmq_produce(producer, "t", 0,
                         &(struct libmq_record){bytes_of(""), .value = bytes_of("x")}, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_clean(store, "t", ERR));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    ck_assert(bytes_are(next_message(consumer)->value, "old"));
    ck_assert_int_eq(next_message(consumer)->offset, 3);
    OK(libmq_consumer_close(consumer, ERR));
    scene_end(&sim, store);
}

TEST(adding_partitions_must_be_forced)
{
    struct libmq_store *store = start(COMPACTED());
    FAILS(LIBMQ_EINVAL, libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2), ERR));
    SAYS("force the change");
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2, .force = true), ERR));
    ck_assert_int_eq(end_offset(store, "t", 1), 0);
    scene_end(&sim, store);
}

TEST(a_trim_counts_only_the_records_that_compaction_had_left)
{
    struct libmq_store *store = start(COMPACTED());
    put_many(store, 0, 100, 100, false);
    put_many(store, 20, 100, 80, false);
    OK(libmq_clean(store, "t", ERR));
    OK(libmq_trim(store, "t", 0, 110, ERR));
    ck_assert_int_eq(counted(store, "store_trimmed_records"), 30);
    memset(latest, NONE, 30 * sizeof *latest);
    ck_assert_int_eq(replay(store), 70);
    scene_end(&sim, store);
}

/* On the writer's store, and on one that follows it. */
LOOP_TEST(a_reader_in_the_middle_of_a_rewritten_log_ends_with_the_latest_values, 2)
{
    static int64_t seen[MAX_KEYS];
    struct libmq_store *store = start(NULL);
    struct libmq_store *follower = NULL;
    const struct libmq_message *message;
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.segment_bytes = 400 * KIB), ERR));
    put_many(store, 0, 9000, 25000, false);
    if (_i)
        OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &follower, ERR));
    struct libmq_consumer *consumer = open_subscriber(_i ? follower : store, NULL, "t");
    memset(seen, NONE, sizeof seen);
    take(next_message(consumer), seen);
    OK(libmq_topic_alter(store, "t", COMPACTED(), ERR));
    OK(libmq_clean(store, "t", ERR));
    int rc;
    while ((rc = libmq_poll(consumer, 0, &message, ERR)) == 0)
        take(message, seen);
    FAILS(LIBMQ_ETIMEDOUT, rc);
    ck_assert(memcmp(seen, latest, sizeof seen) == 0);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(follower, ERR));
    scene_end(&sim, store);
}

static int64_t replay_read_only(const char *path)
{
    struct libmq_store *store;
    OK(sim_open_path(&sim, path, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &store, ERR));
    const int64_t count = replay(store);
    OK(libmq_close(store, ERR));
    return count;
}

/* Strikes at one call of a clean that joins segments, drops values and purges tombstones. With
 * SIM_NOTHING it is an allocation that fails. */
static bool strike_at(enum sim_event event, long call)
{
    struct libmq_store *store = start(TOPIC_OPTIONS(.segment_bytes = 4 * KIB));
    sim.disk.random.state += (uint64_t)call;
    put_many(store, 0, 120, 200, false);
    put_many(store, 0, 30, 30, true);
    put_many(store, 20, 60, 100, false);
    OK(libmq_topic_alter(store, "t", COMPACTED(.delete_retention_ms = 1), ERR));
    const bool struck = clean_with_fault(store, event, call, EIO);
    if (!sim_is_dead(store) && !any_partition_of(store, "t", 0).problem)
        replay(store);
    (event == SIM_KILL ? scene_kill : scene_cut_power)(&sim, store);

    replay_read_only("store");
    OK(lmq_backup(sim_io(&sim, false), sim_io(&sim, true), "store", "copy", NULL, ERR));
    replay_read_only("copy");
    store = scene_open(&sim);
    REQUIRE(count_findings(store, LIBMQ_FOUND_LOST_RECORDS) == 0);
    replay(store);
    OK(libmq_clean(store, "t", ERR));
    REQUIRE(replay(store) == 100);
    int64_t bases[64];
    REQUIRE(list_segments(&sim, bases, 64) == partition_of(store, "t", 0).segments);
    OK(libmq_close(store, ERR));
    assert_verifies(&sim);
    sim_free(&sim);
    return struck;
}

LOOP_TEST(a_crash_or_failure_at_any_call_keeps_each_latest_value_and_revives_no_key, 4)
{
    static const enum sim_event events[] = {SIM_POWER_CUT, SIM_KILL, SIM_FAIL, SIM_NOTHING};
    long call = 0;
    do
        test_context("call %ld", call);
    while (strike_at(events[_i], call++));
    ck_assert_int_gt(call, 100);
}

TEST(damage_stops_compaction_and_loses_nothing_more)
{
    struct libmq_store *store = start(TOPIC_OPTIONS(.segment_bytes = 4 * KIB));
    put_many(store, 0, 50, 300, false);
    OK(libmq_close(store, ERR));
    file_flip(&sim, SEGMENT(0), 8 * 200);
    const size_t bytes = directory_bytes(&sim, "t-0");
    store = scene_open(&sim);
    OK(libmq_topic_alter(store, "t", COMPACTED(), ERR));
    FAILS(LIBMQ_ECORRUPT, libmq_clean(store, "t", ERR));
    SAYS("cannot clean t-0");
    SAYS("mqctl repair");
    OK(libmq_close(store, ERR));
    ck_assert_uint_ge(directory_bytes(&sim, "t-0"), bytes);

    struct libmq_finding *findings;
    OK(lmq_repair(sim_io(&sim, true), true, "store", NULL, &findings, ERR));
    libmq_free(findings);
    store = scene_open(&sim);
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), 50);
    scene_end(&sim, store);
}

TEST(the_offsets_log_sheds_deleted_groups_and_topics)
{
    char group[LIBMQ_MAX_GROUP_NAME + 1] = {0};
    struct libmq_store *store = start(TOPIC_OPTIONS(.partitions = 4));
    struct libmq_store *follower;
    OK(libmq_topic_create(store, "u", TOPIC_OPTIONS(.partitions = 4), ERR));
    for (int i = 0; i < 20; i++) {
        memset(group, 'a' + i, LIBMQ_MAX_GROUP_NAME);
        struct libmq_consumer *consumer = open_subscriber(store, group, i % 2 ? "t" : "u");
        OK(libmq_commit(consumer, ERR));
        OK(libmq_consumer_close(consumer, ERR));
    }
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &follower, ERR));
    ck_assert_int_eq(metric_sum(follower, "store_groups"), 20);
    for (int i = 1; i < 19; i += 2)
        OK(libmq_group_delete(store, memset(group, 'a' + i, LIBMQ_MAX_GROUP_NAME), ERR));
    OK(libmq_topic_delete(store, "u", ERR));
    OK(libmq_clean(store, NULL, ERR));
    ck_assert_uint_lt(directory_bytes(&sim, "__journal-0"), 10 * KIB);
    ck_assert_int_eq(metric_sum(follower, "store_groups"), 1);
    OK(libmq_close(follower, ERR));
    scene_end(&sim, store);
}

/* It waits for its turn behind another topic, or is in the middle of its pass. */
LOOP_TEST(a_topic_that_is_no_longer_compacted_loses_no_more_records, 2)
{
    static uint8_t value[1000];
    struct libmq_store *store = start(TOPIC_OPTIONS(.segment_bytes = 4 * KIB));
    OK(libmq_topic_create(store, "u", TOPIC_OPTIONS(.segment_bytes = 4 * KIB), ERR));
    struct libmq_producer *producer = open_producer(store);
    for (uint32_t key = 0; key < 1000; key++)
        OK(libmq_produce(producer, "u", 0,
                         &(struct libmq_record){{&key, sizeof key}, .value = {value, sizeof value}},
                         ERR));
    OK(libmq_producer_close(producer, ERR));
    put_many(store, 0, 10, 2000, false);
    if (_i == 0)
        OK(libmq_topic_alter(store, "u", COMPACTED(), ERR));
    OK(libmq_topic_alter(store, "t", COMPACTED(), ERR));
    for (int i = 0; i < 10; i++)
        sim_step(store);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.cleanup = LIBMQ_CLEANUP_DELETE), ERR));
    put_many(store, 0, 10, 500, false);
    sim_run(store, MINUTE_MS);
    ck_assert_int_eq(replay(store), 2500);
    scene_end(&sim, store);
}

TEST(a_record_past_the_memory_budget_does_not_wait_for_a_pass)
{
    static uint8_t value[300 * KIB];
    OK(libmq_close(start(TOPIC_OPTIONS(.segment_bytes = 4 * KIB)), ERR));
    struct libmq_store *store;
    struct libmq_producer *producer;
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = 256 * KIB), &store, ERR));
    OK(libmq_topic_create(store, "u", NULL, ERR));
    put_many(store, 0, 1000, 2000, false);
    OK(libmq_topic_alter(store, "t", COMPACTED(), ERR));
    while (stats_of(store).memory_bytes == 0)
        sim_step(store);
    OK(libmq_producer_open(store, PRODUCER_OPTIONS(.timeout_ms = LIBMQ_NO_WAIT), &producer, ERR));
    OK(libmq_produce(producer, "u", 0, &(struct libmq_record){.value = {value, sizeof value}},
                     ERR));
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
}

TEST(a_calendar_that_was_put_back_does_not_prolong_a_tombstone_s_grace)
{
    struct libmq_store *store = start(COMPACTED(.delete_retention_ms = HOUR_MS));
    put_many(store, 0, 10, 10, true);
    sim_run(store, 24 * HOUR_MS);
    OK(libmq_clean(store, "t", ERR));
    OK(libmq_close(store, ERR));
    sim.date_offset_ms -= YEAR_MS;
    store = scene_open(&sim);
    sim_run(store, HOUR_MS + MINUTE_MS);
    ck_assert_int_eq(replay(store), 0);
    scene_end(&sim, store);
}

TEST(a_manifest_that_claims_more_than_the_log_holds_misleads_no_pass_and_no_count)
{
    struct libmq_store *store = start(COMPACTED(.delete_retention_ms = 1));
    put_many(store, 0, 10, 30, false);
    OK(libmq_close(store, ERR));
    struct lmq_manifest manifest;
    struct lmq_buffer bytes = {0};
    const struct sim_bytes *file = file_bytes(&sim, "t-0/manifest");
    OK(lmq_manifest_decode(file->data, file->size, &manifest, ERR));
    manifest.cleanup.compacted_end = manifest.cleanup.tombstones_end = 1000;
    manifest.cleanup.removed[LMQ_EXPIRED] = INT64_MAX - 1;
    OK(lmq_manifest_encode(&manifest, &bytes, ERR));
    file_put(&sim, "t-0/manifest", bytes.data, bytes.size);
    lmq_buffer_free(&bytes);
    free(manifest.bases);

    store = scene_open(&sim);
    OK(libmq_clean(store, "t", ERR));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    ck_assert_int_eq(drain(consumer), 10);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_trim(store, "t", 0, LIBMQ_OFFSET_END, ERR));
    ck_assert_int_eq(counted(store, "store_produced_records"), 30);
    OK(libmq_close(store, ERR));
    assert_verifies(&sim);
    sim_free(&sim);
}

TEST(after_a_manifest_is_lost_readers_notice_rewrites_and_counts_recover)
{
    static int64_t seen[MAX_KEYS];
    struct libmq_store *store = start(COMPACTED());
    const struct libmq_message *message;
    put_many(store, 0, 9000, 9100, false);
    OK(libmq_clean(store, "t", ERR));
    OK(libmq_close(store, ERR));
    file_delete(&sim, "t-0/manifest");

    store = scene_open(&sim);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    memset(seen, NONE, sizeof seen);
    take(next_message(consumer), seen);
    put_many(store, 200, 300, 100, false);
    OK(libmq_clean(store, "t", ERR));
    int rc;
    while ((rc = libmq_poll(consumer, 0, &message, ERR)) == 0)
        take(message, seen);
    FAILS(LIBMQ_ETIMEDOUT, rc);
    ck_assert(memcmp(seen, latest, sizeof seen) == 0);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_trim(store, "t", 0, LIBMQ_OFFSET_END, ERR));
    ck_assert_int_eq(counted(store, "store_records"), 0);
    scene_end(&sim, store);
}

TEST(lag_is_measured_from_the_first_record_that_is_left)
{
    struct libmq_store *store = start(COMPACTED());
    put_many(store, 0, 10, 10, false);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    OK(libmq_commit_offsets(consumer, &(struct libmq_offset){"t", 0, 5, NULL}, 1, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    put_many(store, 5, 10, 5, true);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.delete_retention_ms = 1), ERR));
    OK(libmq_clean(store, "t", ERR));
    ck_assert_int_eq(replay(store), 5);
    put_many(store, 0, 1, 1, false);
    ck_assert_int_gt(commit_of(store, "g", 0).lag_ms, YEAR_MS);
    scene_end(&sim, store);
}
