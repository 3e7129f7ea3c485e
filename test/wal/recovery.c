/* What a replay makes of crashes, and of old, torn and damaged frames. */
#include "admin/admin.h"
#include "wal/fixture.h"

#include <stdlib.h>

static struct sim sim;

static void assert_no_damage(struct libmq_store *store)
{
    struct libmq_finding *findings;
    OK(libmq_recovery(store, &findings, ERR));
    for (const struct libmq_finding *f = findings; f; f = f->next)
        if (f->damage)
            test_fail(__FILE__, __LINE__, "%s", f->message);
    libmq_free(findings);
}

/* Mixes small and large writes with checkpoints, until a call fails. Returns how many records are
 * acknowledged. */
static int64_t mix_sizes(struct libmq_store *store)
{
    int64_t end = end_offset(store, "t", 0);
    for (int i = 0; i < 9; i++, end++) {
        if (append_one(store, 0, (uint64_t)end, i % 3 == 1 ? 20000 : 100) != 0)
            break;
        if (i % 4 == 3)
            try_checkpoint(store);
    }
    return end;
}

/* The second crash comes a few calls into the next open, or into the work after it. */
LOOP_TEST(small_and_large_writes_survive_two_crashes_at_any_calls, 4)
{
    long call = 0;
    for (bool struck = true; struck; call++) {
        test_context("call %ld", call);
        struct libmq_store *store = scene_start_limited(&sim, (uint64_t)call, 64 * KIB, NULL);
        sim.trap = (struct sim_trap){_i % 2 ? SIM_KILL : SIM_POWER_CUT, SIM_ANY, .after = call};
        int64_t acknowledged = mix_sizes(store);
        libmq_close(store, NULL);
        struck = !sim.trap.event;

        sim.trap = (struct sim_trap){SIM_POWER_CUT, SIM_WRITE | SIM_SYNC | SIM_NAMES,
                                     .after = (call * 7 + _i) % (_i < 2 ? 10 : 60)};
        if (sim_open(&sim, NULL, &store, ERR) == 0 && !sim_is_dead(store)) {
            REQUIRE(end_offset(store, "t", 0) >= acknowledged);
            acknowledged = mix_sizes(store);
        }
        scene_cut_power(&sim, store);
        sim_heal(&sim);
        store = scene_open(&sim);
        assert_no_damage(store);
        REQUIRE(end_offset(store, "t", 0) >= acknowledged);
        assert_numbered(store, "t", 0, end_offset(store, "t", 0));
        scene_end(&sim, store);
    }
    ck_assert_int_gt(call, 60);
}

/* Returns how many runs found damage. A killed writer leaves a checkpoint that is only renamed. The
 * next writer relies on it when it uses the older file again. */
static size_t reuse_after_a_kill(bool omits_sync)
{
    size_t damaged = 0;
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct libmq_store *store = scene_start(&sim, seed, NULL);
        const struct sim_trap at_name = {SIM_KILL, SIM_SYNC, LMQ_SYNC_CHECKPOINT_NAME, true, 0,
                                         0,        0};
        sim.omits_site = omits_sync;
        sim.omitted_site = LMQ_SYNC_ROOT_AT_OPEN;
        OK(append_one(store, 0, 0, 16));
        checkpoint(store);
        OK(libmq_topic_create(store, "u", NULL, ERR));
        sim.trap = at_name;
        libmq_close(store, NULL);
        store = scene_open(&sim);
        sim.trap = at_name;
        try_checkpoint(store);
        scene_cut_power(&sim, store);
        store = scene_open(&sim);
        damaged += count_findings(store, LIBMQ_FOUND_BAD_METADATA) > 0;
        scene_end(&sim, store);
    }
    return damaged;
}

TEST(a_file_is_used_again_only_once_the_checkpoint_that_frees_it_is_durable)
{
    ck_assert_uint_eq(reuse_after_a_kill(false), 0);
    ck_assert_uint_gt(reuse_after_a_kill(true), 0);
}

TEST(frames_from_a_files_last_use_are_not_replayed)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    checkpoint(store);
    for (uint64_t i = 0; i < 10; i++)
        OK(append_one(store, 0, i, 16));
    const struct stored_frames before = frames_of(&sim);
    OK(libmq_topic_create(store, "u", NULL, ERR));
    checkpoint(store);
    OK(libmq_topic_delete(store, "u", ERR));
    checkpoint(store);
    OK(append_one(store, 0, 10, 16));
    const struct stored_frames after = frames_of(&sim);
    ck_assert(strcmp(after.path.text, before.path.text) == 0 && after.count < before.count);
    scene_cut_power(&sim, store);

    store = scene_open(&sim);
    ck_assert_uint_eq(count_findings(store, 0), count_findings(store, LIBMQ_FOUND_UNCLEAN_STOP));
    ck_assert_int_eq(metric_sum(store, "store_topics"), 1);
    assert_numbered(store, "t", 0, 11);
    scene_end(&sim, store);
}

/* The same seed gives the same salt, so the first run shows what the second will write. */
TEST(a_frame_inside_a_value_is_not_replayed)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    for (uint64_t i = 0; i < 4; i++)
        OK(append_one(store, 0, i, 16));
    const struct stored_frames frames = frames_of(&sim);
    struct sim_bytes file = file_save(&sim, frames.path.text);
    const size_t from = frames.items[frames.count - 2].position;
    scene_end(&sim, store);

    store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_producer(store);
    OK(append_one(store, 0, 0, 16));
    OK(libmq_produce(producer, "t", 0,
                     &(struct libmq_record){.value = {file.data + from, file.size - from}}, ERR));
    OK(libmq_producer_close(producer, ERR));
    scene_kill(&sim, store);
    ck_assert_mem_eq(file_bytes(&sim, frames.path.text)->data, file.data, LMQ_WAL_HEADER_BYTES);
    free(file.data);
    file_flip(&sim, frames.path.text, 8 * frames.items[frames.count - 3].position);
    store = scene_open(&sim);
    assert_numbered(store, "t", 0, 1);
    scene_end(&sim, store);
}

/* Either the frame or the segment's bytes are lost, before both were synced. */
LOOP_TEST(a_large_write_and_its_frame_are_acknowledged_only_together, 2)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_producer(store);
    static uint8_t value[LARGE];
    OK(append_one(store, 0, 0, 16));
    checkpoint(store);
    const size_t size = file_bytes(&sim, SEGMENT(0))->size;
    numbered_value(1, value, LARGE);
    sim.stalls_site = true;
    sim.stalled_site = _i ? LMQ_SYNC_WAL : LMQ_SYNC_RECORDS;
    OK(libmq_produce(producer, "t", 0, &(struct libmq_record){.value = {value, LARGE}}, ERR));
    FAILS(LIBMQ_ETIMEDOUT, libmq_flush(producer, 1000, ERR));
    assert_numbered(store, "t", 0, 1);
    ck_assert_uint_gt(file_bytes(&sim, SEGMENT(0))->size, LARGE);
    sim_kill(&sim);
    libmq_producer_close(producer, NULL);
    libmq_close(store, NULL);
    sim_heal(&sim);

    const struct stored_frames frames = frames_of(&sim);
    if (_i)
        file_cut(&sim, frames.path.text, frames.items[frames.count - 1].position);
    else
        file_cut(&sim, SEGMENT(0), size + LARGE / 2);
    store = scene_open(&sim);
    assert_no_damage(store);
    assert_numbered(store, "t", 0, 1 + _i);
    OK(append_one(store, 0, 1 + (uint64_t)_i, 16));
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    assert_numbered(store, "t", 0, 2 + _i);
    scene_end(&sim, store);
}

TEST(a_buffered_partition_that_loses_a_large_write_costs_no_other_its_records)
{
    struct libmq_store *store = scene_start(
        &sim, 1,
        TOPIC_OPTIONS(.partitions = 2, .durability = LIBMQ_BUFFERED, .sync_interval_ms = HOUR_MS));
    OK(append_one(store, 0, 0, LARGE));
    OK(append_one(store, 0, 1, 16));
    OK(append_one(store, 1, 0, 16));
    scene_kill(&sim, store);
    file_cut(&sim, SEGMENT(0), 0);
    store = scene_open(&sim);
    assert_no_damage(store);
    assert_numbered(store, "t", 0, 0);
    assert_numbered(store, "t", 1, 1);
    scene_end(&sim, store);
}

TEST(frames_of_a_topic_that_was_deleted_or_trimmed_bring_nothing_back)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    append_numbered(store, "t", 0, 1000, 20, 16);
    OK(libmq_topic_delete(store, "t", ERR));
    OK(libmq_topic_create(store, "t", NULL, ERR));
    append_batches(store, 3, 5, 16);
    OK(libmq_trim(store, "t", 0, 7, ERR));
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    assert_no_damage(store);
    assert_range(store, 7, 15);
    scene_end(&sim, store);
}

/* Leaves a killed store whose last frame is not intact. */
static struct stored_frames tear_third_record(uint64_t seed)
{
    struct libmq_store *store = scene_start(&sim, seed, NULL);
    for (uint64_t i = 0; i < 3; i++)
        OK(append_one(store, 0, i, 100));
    scene_kill(&sim, store);
    const struct stored_frames frames = frames_of(&sim);
    const struct stored_frame *last = &frames.items[frames.count - 1];
    file_flip(&sim, frames.path.text, 8 * (last->position + last->size - 9));
    return frames;
}

TEST(a_torn_frame_is_cut_kept_aside_and_reported_once)
{
    struct libmq_store *store;
    const struct stored_frames frames = tear_third_record(1);
    const struct stored_frame *last = &frames.items[frames.count - 1];
    struct sim_bytes before = file_save(&sim, frames.path.text);
    store = scene_open(&sim);
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_TORN_TAIL), 1);
    ck_assert(file_equals(&sim, "libmq.wal.4.1.torn",
                          &(struct sim_bytes){before.data + last->position, last->size, 0}));
    free(before.data);
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_TORN_TAIL), 0);
    assert_numbered(store, "t", 0, 2);
    scene_end(&sim, store);
}

/* The failed sync leaves the zeros in the page cache alone. A power cut in a later write could
 * supply what the frame lacks. */
LOOP_TEST(a_torn_frame_is_cut_again_if_its_cut_was_not_synced, 4)
{
    static const uint8_t zeros[LMQ_FRAME_HEADER] = {0};
    struct libmq_store *store;
    const struct stored_frames frames = tear_third_record((uint64_t)_i);
    const struct stored_frame *last = &frames.items[frames.count - 1];
    sim.trap = (struct sim_trap){
        .event = SIM_FAIL, .calls = SIM_SYNC, .at_site = true, .site = LMQ_SYNC_WAL_KEPT};
    ck_assert_int_eq(sim_open(&sim, NULL, &store, ERR), LIBMQ_EIO);
    scene_cut_power(&sim, scene_open(&sim));
    ck_assert_mem_eq(file_bytes(&sim, frames.path.text)->data + last->position, zeros,
                     sizeof zeros);
    scene_end(&sim, scene_open(&sim));
}

/* ---- Damage ---- */

/* The file is cut short or zeroed from a frame on, after an idle or a busy time. The writer that
 * finds that is cut off too. */
LOOP_TEST(the_loss_of_a_files_end_is_reported_and_no_offset_is_used_again, 4 * 40)
{
    const bool is_busy = _i % 2;
    struct libmq_store *store = scene_start(&sim, (uint64_t)_i, NULL);
    for (uint64_t i = 0; i < 20; i++) {
        OK(append_one(store, 0, i, 16));
        sim_run(store, is_busy ? 40 : 0);
    }
    sim_run(store, is_busy ? 0 : 300);
    scene_cut_power(&sim, store);
    const struct stored_frames frames = frames_of(&sim);
    const size_t size = file_bytes(&sim, frames.path.text)->size;
    struct sim_bytes bytes = file_save(&sim, frames.path.text);
    const size_t from = frames.items[5].position;
    memset(bytes.data + from, 0, size - from);
    file_put(&sim, frames.path.text, bytes.data, _i / 2 % 2 ? size : from);
    free(bytes.data);
    FAILS(LIBMQ_ECORRUPT,
          lmq_backup(sim_io(&sim, false), sim_io(&sim, true), "store", "copy", NULL, ERR));

    sim.trap = (struct sim_trap){SIM_POWER_CUT, SIM_WRITE | SIM_SYNC, .after = _i / 4};
    if (sim_open(&sim, NULL, &store, ERR) == 0 && !sim_is_dead(store))
        ck_assert_uint_gt(count_findings(store, LIBMQ_FOUND_BAD_METADATA), 0);
    scene_cut_power(&sim, store);
    sim_heal(&sim);
    store = scene_open(&sim);
    ck_assert_int_ge(end_offset(store, "t", 0), 20);
    scene_end(&sim, store);
}

#define TRANSACTIONS 4

/* Each round is a plain record in t-0, and a transaction that writes to both partitions of "u" and
 * commits an offset. Every other transaction is spread over two frames. The store is then idle for
 * long enough to write one more frame. */
static void stage_rounds(void)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    OK(libmq_topic_create(store, "u", TOPIC_OPTIONS(.partitions = 2), ERR));
    struct libmq_producer *producer = open_producer(store);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    for (uint64_t round = 0; round < TRANSACTIONS; round++) {
        OK(append_one(store, 0, round, 16));
        OK(libmq_transaction_begin(producer, consumer, ERR));
        next_message(consumer);
        for (int32_t i = 0; i < 2; i++) {
            OK(libmq_produce(producer, "u", i,
                             &(struct libmq_record){.value = {&round, sizeof round}}, ERR));
            if (i == 0 && round % 2)
                OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
        }
        OK(libmq_transaction_commit(producer, ERR));
    }
    sim_run(store, 1000);
    sim_kill(&sim);
    libmq_consumer_close(consumer, NULL);
    libmq_producer_close(producer, NULL);
    libmq_close(store, NULL);
}

/* Returns the rounds that a reader gets from a partition of "u", as bits. */
static unsigned committed_rounds(struct libmq_store *store, int32_t partition, int64_t *lost)
{
    struct libmq_consumer *consumer;
    const struct libmq_message *message;
    unsigned seen = 0;
    OK(libmq_consumer_open(store, NULL, &consumer, ERR));
    OK(libmq_assign(consumer, "u", partition, ERR));
    for (int rc; (rc = libmq_poll(consumer, 0, &message, ERR)) != LIBMQ_ETIMEDOUT;) {
        if (rc == 0) {
            seen |= 1U << number_of(message->value);
            continue;
        }
        FAILS(LIBMQ_ECORRUPT, rc);
        *lost += test_error.end_offset - test_error.first_offset;
        OK(libmq_seek(consumer, "u", partition, test_error.end_offset, ERR));
    }
    OK(libmq_consumer_close(consumer, ERR));
    return seen;
}

/* One frame holds a plain record, or else a part of one transaction. */
static unsigned assert_one_frame_is_lost(struct libmq_store *store)
{
    const struct survey plain = survey(store);
    int64_t lost = 0;
    const unsigned seen = committed_rounds(store, 0, &lost);
    REQUIRE(committed_rounds(store, 1, &lost) == seen);
    const int64_t missing = TRANSACTIONS - __builtin_popcount(seen);
    REQUIRE(plain.end == TRANSACTIONS && plain.lost + missing <= 1 && (missing > 0) == (lost > 0));

    /* The offset of a transaction that did not come through is not committed. */
    const int64_t committed = commit_of(store, "g", 0).offset;
    REQUIRE(committed == TRANSACTIONS - !(seen >> (TRANSACTIONS - 1)));
    return seen;
}

TEST(any_damaged_frame_costs_only_itself_and_no_transaction_shows_in_part)
{
    stage_rounds();
    const struct stored_frames frames = frames_of(&sim);
    struct sim sound;
    sim_init(&sound, 0);
    sim_disk_copy(&sound.disk, &sim.disk);
    for (const struct stored_frame *f = frames.items; f < frames.items + frames.count - 1; f++) {
        for (size_t bit = 0; bit < 8 * f->size; bit += rounds(13, 1)) {
            test_context("frame %d, bit %zu", (int)f->lsn, bit);
            struct libmq_store *store;
            sim_disk_copy(&sim.disk, &sound.disk);
            file_flip(&sim, frames.path.text, 8 * f->position + bit);
            OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &store, ERR));
            const unsigned seen = assert_one_frame_is_lost(store);
            OK(libmq_close(store, ERR));
            for (int opens = 0; opens < 2; opens++) {
                store = scene_open(&sim);
                REQUIRE(opens > 0 || count_findings(store, LIBMQ_FOUND_BAD_METADATA) == 1);
                REQUIRE(assert_one_frame_is_lost(store) == seen);
                scene_cut_power(&sim, store);
            }
        }
    }
    sim_free(&sound);
    sim_free(&sim);
}

TEST(verify_names_a_damaged_frame_and_a_repair_closes_its_gap)
{
    struct libmq_finding *findings;
    stage_rounds();
    const struct stored_frames frames = frames_of(&sim);
    file_flip(&sim, frames.path.text, 8 * (frames.items[2].position + 100));
    OK(lmq_verify(sim_io(&sim, false), true, "store", NULL, &findings, ERR));
    ck_assert(findings->damage && findings->position == (int64_t)frames.items[2].position);
    ck_assert_str_eq(findings->file, frames.path.text);
    ck_assert_str_eq(findings->next->message,
                     "t-0: offsets 0-0 were lost with damage to the write-ahead log");
    libmq_free(findings);
    OK(lmq_repair(sim_io(&sim, true), true, "store", NULL, &findings, ERR));
    libmq_free(findings);
    ck_assert_uint_eq(file_bytes(&sim, "libmq.wal.3.1.damaged")->size, frames.items[2].size);
    assert_verifies(&sim);
    struct libmq_store *store = scene_open(&sim);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    ck_assert_int_eq(drain(consumer), TRANSACTIONS - 1);
    OK(libmq_consumer_close(consumer, ERR));
    scene_end(&sim, store);
}

TEST(no_offset_is_used_again_when_a_frame_is_lost_with_its_summary)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.partitions = 2));
    OK(append_one(store, 0, 0, 16));
    OK(append_one(store, 0, 1, 16));
    for (uint64_t i = 0; i < 3; i++)
        OK(append_one(store, 1, i, 16));
    scene_kill(&sim, store);
    const struct stored_frames frames = frames_of(&sim);
    for (size_t i = 2; i < 4; i++)
        file_flip(&sim, frames.path.text, 8 * frames.items[i].position);
    for (int opens = 0; opens < 2; opens++) {
        store = scene_open(&sim);
        const struct survey found = survey(store);
        ck_assert(found.first_lost == 1 && found.end > 1000000 && found.end < INT32_MAX);
        ck_assert_int_eq(end_offset(store, "t", 1), 3);
        scene_cut_power(&sim, store);
    }
    sim_free(&sim);
}

LOOP_TEST(a_damaged_copy_of_a_files_header_costs_nothing, 2)
{
    stage_rounds();
    file_flip(&sim, frames_of(&sim).path.text, 8 * (30 + (size_t)_i * LMQ_WAL_HEADER_BYTES / 2));
    struct libmq_store *store = scene_open(&sim);
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_BAD_METADATA), 1);
    assert_numbered(store, "t", 0, TRANSACTIONS);
    OK(libmq_close(store, ERR));
    assert_verifies(&sim);
    sim_free(&sim);
}

LOOP_TEST(a_missing_log_is_reported_and_a_missing_checkpoint_costs_nothing, 2)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    append_batches(store, 1, 5, 16);
    checkpoint(store);
    append_batches(store, 1, 5, 16);
    scene_kill(&sim, store);
    file_delete(&sim, _i ? LMQ_CHECKPOINT_NAME : frames_of(&sim).path.text);
    store = scene_open(&sim);
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_BAD_METADATA), 1);
    assert_numbered(store, "t", 0, _i ? 10 : 5);
    OK(libmq_close(store, ERR));
    assert_verifies(&sim);
    sim_free(&sim);
}

TEST(a_dump_shows_the_batches_of_each_frame_and_steps_over_damage)
{
    struct libmq_segment *file;
    const struct libmq_batch_info *batch;
    const struct libmq_message *message;
    stage_rounds();
    const struct stored_frames frames = frames_of(&sim);
    file_flip(&sim, frames.path.text, 8 * (frames.items[2].position + 100));
    OK(lmq_segment_file_open(sim_io(&sim, false), lmq_path("store", frames.path.text).text, &file,
                             ERR));
    OK(libmq_segment_next_batch(file, &batch, ERR));
    ck_assert(batch->problem && batch->position == (int64_t)frames.items[2].position &&
              batch->bytes == frames.items[2].size);
    uint64_t next = 1;
    size_t of_journal = 0;
    while (libmq_segment_next_batch(file, &batch, ERR) == 0 && batch) {
        REQUIRE(!batch->problem && batch->lsn > frames.items[2].lsn);
        of_journal += strcmp(batch->topic, LMQ_JOURNAL_TOPIC) == 0;
        OK(libmq_segment_next_record(file, &message, ERR));
        REQUIRE(strcmp(batch->topic, "t") != 0 || number_of(message->value) == next++);
    }
    ck_assert(next == TRANSACTIONS && of_journal >= TRANSACTIONS);
    libmq_segment_close(file);
    sim_free(&sim);
}
