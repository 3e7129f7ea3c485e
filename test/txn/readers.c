#include "txn/fixture.h"

static struct sim sim;
static struct libmq_store *store;
static struct libmq_producer *first;
static struct libmq_producer *second;

static void start(const struct libmq_topic_options *topic)
{
    store = scene_start(&sim, 1, topic);
    first = open_producer(store);
    second = open_producer(store);
}

static void finish(void)
{
    OK(libmq_producer_close(first, ERR));
    OK(libmq_producer_close(second, ERR));
    scene_end(&sim, store);
}

/* Offsets:  0 a   1 x   2 b   3 y   4 commit   5 abort   6 c   7 z, still open   8 d */
static void interleave(void)
{
    start(NULL);
    begin_with(first, "a");
    begin_with(second, "x");
    put(first, "t", "b");
    put(second, "t", "y");
    OK(libmq_transaction_commit(first, ERR));
    OK(libmq_transaction_abort(second, ERR));
    put(first, "t", "c");
    begin_with(second, "z");
    put(first, "t", "d");
}

TEST(readers_stop_at_the_stable_offset_unless_they_ask_for_everything)
{
    struct libmq_store *follower;
    interleave();
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &follower, ERR));
    for (int i = 0; i < 2; i++) {
        struct libmq_store *reading = i ? follower : store;
        HOLDS(reading, "t", "a b c");
        ck_assert_str_eq(read_words(reading, "t", LIBMQ_READ_UNCOMMITTED), "a x b y c z d");
        ck_assert_str_eq(slice_words(reading, "t", LIBMQ_READ_UNCOMMITTED), "a x b y c z d");
        ck_assert_int_eq(partition_of(reading, "t", 0).stable_offset, 7);
        ck_assert_int_eq(metric_sum(reading, "partition_stable_offset"), 7);
        ck_assert_uint_eq(count_transactions(reading, LIBMQ_TRANSACTION_OPEN), 1);
    }
    OK(libmq_transaction_abort(second, ERR));
    sim_run(follower, 100);
    HOLDS(follower, "t", "a b c d");
    OK(libmq_close(follower, ERR));
    finish();
}

/* The attributes of a slice's batches that have records, a hex digit each: 1 in a transaction, 3
 * for a marker. */
static const char *kinds_in(struct libmq_slice *slice)
{
    static char kinds[32];
    uint8_t bytes[2048];
    size_t size = 0;
    size_t count = 0;
    for (size_t copied = 1; copied > 0; size += copied)
        OK(libmq_slice_copy(slice, bytes + size, sizeof bytes - size, &copied, ERR));
    struct lmq_batch batch;
    for (size_t at = 0; at < size; at += batch.size) {
        REQUIRE(lmq_batch_parse(bytes + at, &batch) && lmq_batch_intact(bytes + at, &batch));
        if (batch.count > 0)
            kinds[count++] = (char)('0' + (batch.attributes >> 4));
    }
    kinds[count] = '\0';
    return kinds;
}

TEST(a_slice_has_no_marker_and_nothing_aborted_from_any_offset)
{
    static const char *const kinds[] = {"1", "1", "1", "0", "0", "0", "0"};
    struct libmq_slice *slice;
    interleave();
    for (int64_t offset = 0; offset < 7; offset++) {
        OK(libmq_slice_open(store, "t", 0, offset, 0, NULL, &slice, ERR));
        ck_assert_str_eq(kinds_in(slice), kinds[offset]);
        ck_assert_uint_eq(libmq_slice_describe(slice)->aborted_count, 0);
        libmq_slice_close(slice);
    }
    FAILS(LIBMQ_ETIMEDOUT, libmq_slice_open(store, "t", 0, 7, 0, NULL, &slice, ERR));
    finish();
}

TEST(a_raw_slice_has_them_and_lists_what_was_aborted)
{
    struct libmq_slice *slice;
    interleave();
    for (int64_t offset = 0; offset < 7; offset++) {
        OK(libmq_slice_open(store, "t", 0, offset, 0, SLICE_OPTIONS(.raw = true), &slice, ERR));
        const struct libmq_slice_info *info = libmq_slice_describe(slice);
        ck_assert_str_eq(kinds_in(slice), &"1111330"[offset]);
        ck_assert_uint_eq(info->aborted_count, offset <= 3);
        REQUIRE(offset > 3 || (info->aborted->producer_id == libmq_producer_id(second) &&
                               info->aborted->first_offset == 1));
        libmq_slice_close(slice);
    }
    finish();
}

TEST(lag_counts_up_to_the_last_committed_record)
{
    interleave();
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    ck_assert_int_eq(commit_of(store, "g", 0).lag, 7);
    ck_assert_str_eq(poll_words(consumer), "a b c");
    OK(libmq_commit(consumer, ERR));
    ck_assert_int_eq(commit_of(store, "g", 0).lag, 0);
    ck_assert_int_eq(progress_of(consumer), LIBMQ_CAUGHT_UP);
    OK(libmq_transaction_commit(second, ERR));
    ck_assert_int_eq(commit_of(store, "g", 0).lag, 2);
    next_message(consumer);
    next_message(consumer);
    OK(libmq_commit(consumer, ERR));
    abort_words(first, "w");
    const struct libmq_position position = commit_of(store, "g", 0);
    ck_assert(position.lag == 0 && position.lag_bytes == 0 && position.lag_ms == 0);
    ck_assert_int_eq(progress_of(consumer), LIBMQ_CAUGHT_UP);
    OK(libmq_consumer_close(consumer, ERR));
    finish();
}

TEST(a_commit_behind_an_open_transaction_adds_no_lag)
{
    interleave();
    OK(libmq_transaction_commit(second, ERR));
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    drain(consumer);
    OK(libmq_commit(consumer, ERR));
    abort_words(first, "x y");
    begin_with(first, "open");
    commit_words(second, "behind");
    ck_assert_int_eq(commit_of(store, "g", 0).lag, 0);
    OK(libmq_transaction_abort(first, ERR));
    ck_assert_int_gt(commit_of(store, "g", 0).lag, 0);
    OK(libmq_consumer_close(consumer, ERR));
    finish();
}

static void stamp(struct libmq_producer *producer, const char *text, int64_t timestamp)
{
    const struct libmq_record record = {.value = bytes_of(text), .timestamp = timestamp};
    OK(libmq_produce_wait(producer, "t", 0, &record, LIBMQ_FOREVER, NULL, ERR));
}

TEST(seeks_by_time_and_to_the_end_find_only_what_is_committed)
{
    int64_t offset;
    start(NULL);
    OK(libmq_transaction_begin(first, NULL, ERR));
    stamp(first, "x", 50);
    OK(libmq_transaction_abort(first, ERR));
    stamp(second, "a", 10);
    stamp(second, "b", 20);
    OK(libmq_transaction_begin(first, NULL, ERR));
    stamp(first, "c", 5);
    stamp(second, "d", 60);
    OK(libmq_offset_at_time(store, "t", 0, 15, &offset, ERR));
    ck_assert_int_eq(offset, 3);
    OK(libmq_offset_at_time(store, "t", 0, 40, &offset, ERR));
    ck_assert_int_eq(offset, 4);

    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    struct libmq_consumer *late = consumer_with(store, CONSUMER_OPTIONS(.start_at_end = true));
    OK(libmq_seek(consumer, "t", 0, LIBMQ_OFFSET_END, ERR));
    OK(libmq_transaction_commit(first, ERR));
    ck_assert_str_eq(poll_words(consumer), "c d");
    ck_assert_str_eq(poll_words(late), "c d");
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_consumer_close(late, ERR));
    finish();
}

TEST(an_event_loop_hears_of_records_when_they_are_committed)
{
    start(NULL);
    struct libmq_events *events = open_events(store);
    const struct libmq_event *event;
    OK(libmq_request_slice(events, "t", 0, 0, NULL, 1, NULL, ERR));
    begin_with(first, "a");
    sim_run(store, 100);
    FAILS(LIBMQ_EAGAIN, libmq_events_next(events, &event, ERR));
    OK(libmq_transaction_commit(first, ERR));
    sim_run(store, 100);
    OK(libmq_events_next(events, &event, ERR));
    ck_assert_str_eq(kinds_in(event->slice), "1");
    libmq_slice_close(event->slice);
    OK(libmq_events_close(events, ERR));
    finish();
}

TEST(compaction_lets_nothing_aborted_show_or_replace_a_value)
{
    static const uint8_t marker_keys[2][4] = {{0, 0, 0, 0}, {0, 0, 0, 1}};
    start(TOPIC_OPTIONS(.cleanup = LIBMQ_CLEANUP_COMPACT, .delete_retention_ms = 1));
    for (size_t i = 0; i < 2; i++) {
        const struct libmq_record record = {.key = {marker_keys[i], 4}, .value = bytes_of("own")};
        OK(libmq_produce(first, "t", 0, &record, ERR));
    }
    commit_words(first, "j=1 k=1 l=1");
    abort_words(first, "k=x m=x");
    OK(libmq_transaction_begin(first, NULL, ERR));
    OK(libmq_produce(first, "t", 0, &(struct libmq_record){.key = bytes_of("l")}, ERR));
    OK(libmq_transaction_abort(first, ERR));
    commit_words(first, "j=2");
    for (int i = 0; i < 3; i++) {
        OK(libmq_clean(store, "t", ERR));
        sim_run(store, 1000);
        HOLDS(store, "t", "own own k=1 l=1 j=2");
        if (i == 0)
            begin_with(second, "k=y");
    }
    OK(libmq_transaction_abort(second, ERR));
    OK(libmq_clean(store, "t", ERR));
    ck_assert_str_eq(read_words(store, "t", LIBMQ_READ_UNCOMMITTED), "own own k=1 l=1 j=2");
    ck_assert_int_eq(partition_of(store, "t", 0).records, 5);
    finish();
}

TEST(retention_and_trims_stop_at_an_unfinished_transaction)
{
    start(TOPIC_OPTIONS(.retention_ms = 1000, .segment_bytes = 1024));
    append_batches(store, 20, 3, 16);
    begin_with(first, "a");
    sim_run(store, 10000);
    ck_assert_int_gt(partition_of(store, "t", 0).start_offset, 0);
    FAILS(LIBMQ_EBUSY, libmq_trim(store, "t", 0, 61, ERR));
    SAYS("unfinished transaction starts at offset 60");
    OK(libmq_trim(store, "t", 0, 60, ERR));
    OK(libmq_transaction_commit(first, ERR));
    HOLDS(store, "t", "a");
    sim_run(store, 10000);
    HOLDS(store, "t", "");
    finish();
}

TEST(a_group_that_has_read_every_record_loses_nothing_when_markers_expire)
{
    start(TOPIC_OPTIONS(.retention_ms = 1000));
    commit_words(first, "a");
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    next_message(consumer);
    OK(libmq_commit(consumer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    abort_words(first, "x");
    sim_run(store, 10000);
    ck_assert_int_eq(partition_of(store, "t", 0).start_offset, 4);
    put(first, "t", "b");
    consumer = open_subscriber(store, "g", "t");
    ck_assert_str_eq(poll_words(consumer), "b");
    OK(libmq_consumer_close(consumer, ERR));
    finish();
}

TEST(aborted_transactions_are_forgotten_with_their_records)
{
    start(TOPIC_OPTIONS(.retention_bytes = 4096, .segment_bytes = 1024));
    for (int i = 0; i < 1000; i++)
        abort_words(first, "x");
    sim_run(store, 5000);
    HOLDS(store, "t", "");
    ck_assert_uint_lt(file_bytes(&sim, "t-0/ledger")->size, 400);
    finish();
}
