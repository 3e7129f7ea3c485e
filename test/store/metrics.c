#include "sim/scene.h"
#include "store/store.h"
#include "support/fixture.h"
#include "support/tree.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* "t" has 7 durable records in two partitions, of which the group "g" has committed 1; "m" has 5 in
 * memory. */
static struct libmq_store *open_busy_store(void)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 2);
    OK(libmq_topic_create(store, "m", TOPIC_OPTIONS(.durability = LIBMQ_MEMORY), ERR));
    append_numbered(store, "t", 0, 0, 3, 8);
    append_numbered(store, "t", 1, 0, 4, 8);
    append_numbered(store, "m", 0, 0, 5, 8);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    next_message(consumer);
    OK(libmq_commit(consumer, ERR));
    ck_assert_int_eq(metric_sum(store, "group_members"), 1);
    OK(libmq_consumer_close(consumer, ERR));
    checkpoint(store);
    return store;
}

TEST(partitions_add_up_to_their_topics_and_the_store)
{
    static const char *const names[] = {"records",          "bytes",          "segments",
                                        "appended_records", "appended_bytes", "read_bytes",
                                        "writes",           "syncs"};
    struct libmq_store *store = open_busy_store();
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char name[3][64];
        snprintf(name[0], sizeof name[0], "store_%s", names[i]);
        snprintf(name[1], sizeof name[1], "topic_%s", names[i]);
        snprintf(name[2], sizeof name[2], "partition_%s", names[i]);
        test_context("%s", names[i]);
        const int64_t total = metric_sum(store, name[0]);
        const int64_t of_topics = metric_sum(store, name[1]);
        /* The store's writes and syncs include those of its write-ahead log. */
        REQUIRE(of_topics > 0 && of_topics == metric_sum(store, name[2]) &&
                (i < 6 ? total == of_topics : total > of_topics));
    }
    ck_assert_int_eq(metric_sum(store, "store_records"), 12);
    ck_assert_int_eq(metric_sum(store, "store_checkpoints"), 1);
    ck_assert_int_eq(metric_sum(store, "store_segments"), 2);
    ck_assert_int_eq(metric_sum(store, "store_unsynced_records"), 0);
    ck_assert_int_eq(metric_sum(store, "store_bytes"),
                     tree_bytes("store/t-*/*.log") + (int64_t)partition_of(store, "m", 0).bytes);
    ck_assert_int_eq(metric_sum(store, "group_lag_records"), 6);
    ck_assert_int_eq(metric_sum(store, "group_partition_lag_records"), 6);
    ck_assert_int_le(metric_sum(store, "store_sync_p50_microseconds"),
                     metric_sum(store, "store_sync_p99_microseconds"));
    ck_assert_int_eq(metric_sum(store, "store_sync_p999_microseconds"),
                     metric_sum(store, "store_sync_max_microseconds"));
    OK(libmq_close(store, ERR));
}

static size_t count_selected(struct libmq_store *store, const char *prefixes, const char *only)
{
    struct libmq_metric *metrics;
    size_t count = 0;
    OK(libmq_metrics_select(store, prefixes, &metrics, ERR));
    for (const struct libmq_metric *each = metrics; each; each = each->next, count++)
        ck_assert_msg(strstr(only, each->name), "%s was not chosen", each->name);
    libmq_free(metrics);
    return count;
}

LOOP_TEST(a_selection_has_just_the_names_with_its_prefixes, 2)
{
    struct libmq_store *owner = open_busy_store();
    struct libmq_store *sender = NULL;
    if (_i)
        OK(libmq_open("store", STORE_OPTIONS(.mode = LIBMQ_OPEN_SENDER), &sender, ERR));
    struct libmq_store *store = _i ? sender : owner;
    const size_t partitions = (size_t)metric_sum(store, "topic_partitions");
    ck_assert_uint_eq(
        count_selected(store, "store_rec, group_lag", "store_records group_lag_records"), 2);
    ck_assert_uint_eq(count_selected(store, "partition_end", "partition_end_offset"), partitions);
    ck_assert_uint_eq(count_selected(store, "store_records_held,,nothing", ""), 0);
    ck_assert_uint_eq(count_selected(store, "", ""), 0);
    ck_assert_int_ge(metric_sum(store, "store_sync_microseconds"),
                     metric_sum(store, "store_sync_max_microseconds"));
    OK(libmq_close(sender, ERR));
    OK(libmq_close(owner, ERR));
}

TEST(the_counters_of_a_store_do_not_fall_when_a_topic_is_deleted)
{
    struct libmq_store *store = open_busy_store();
    OK(libmq_topic_delete(store, "t", ERR));
    ck_assert_int_eq(metric_sum(store, "store_appended_records"), 12);
    ck_assert_int_eq(metric_sum(store, "store_records"), 5);
    ck_assert_int_eq(metric_sum(store, "store_topics"), 1);
    OK(libmq_close(store, ERR));
}

TEST(metrics_of_one_name_are_listed_together)
{
    struct libmq_store *store = open_busy_store();
    struct libmq_metric *list;
    FAILS(LIBMQ_EINVAL, libmq_metrics(NULL, &list, NULL));
    FAILS(LIBMQ_EINVAL, libmq_metrics(store, NULL, NULL));
    OK(libmq_metrics(store, &list, ERR));
    for (const struct libmq_metric *metric = list; metric->next; metric = metric->next) {
        REQUIRE(metric->known && metric->value >= 0 && *metric->help);
        if (strcmp(metric->name, metric->next->name) != 0)
            for (const struct libmq_metric *later = metric->next; later; later = later->next)
                REQUIRE(strcmp(metric->name, later->name) != 0);
    }
    libmq_free(list);
    OK(libmq_close(store, ERR));
}

TEST(a_read_only_store_knows_only_what_is_on_disk)
{
    struct libmq_store *store = open_busy_store();
    struct libmq_store *reader = open_read_only();
    struct libmq_metric *list;
    append_numbered(store, "t", 0, 3, 2, 8);
    OK(libmq_close(store, ERR));
    ck_assert_int_eq(metric_sum(reader, "store_records"), 9);
    ck_assert_int_eq(metric_sum(reader, "group_lag_records"), 8);
    OK(libmq_metrics(reader, &list, ERR));
    for (const struct libmq_metric *metric = list; metric; metric = metric->next) {
        const bool in_memory = strcmp(metric->topic, "m") == 0 &&
                               strcmp(metric->name, "topic_partitions") != 0 &&
                               strcmp(metric->name, "topic_max_bytes") != 0;
        const bool is_stored = metric->kind == LIBMQ_GAUGE || (strstr(metric->name, "_records") &&
                                                               !strstr(metric->name, "appended") &&
                                                               !strstr(metric->name, "failed"));
        test_context("%s", metric->name);
        REQUIRE(!metric->known || (is_stored && !in_memory));
        REQUIRE(metric->known || metric->value == 0);
    }
    libmq_free(list);
    OK(libmq_close(reader, ERR));
}

/* The value of the first metric with this name and topic, or -1 if it is not known. */
static int64_t value_in(const struct libmq_metric *metric, const char *name, const char *topic)
{
    while (metric && (strcmp(metric->name, name) != 0 || strcmp(metric->topic, topic) != 0))
        metric = metric->next;
    REQUIRE(metric);
    return metric->known ? metric->value : -1;
}

static bool is_same_series(const struct libmq_metric *a, const struct libmq_metric *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(a->topic, b->topic) == 0 &&
           strcmp(a->group, b->group) == 0 && strcmp(a->queue, b->queue) == 0 &&
           a->partition == b->partition;
}

/* Lists the metrics anew, in place of `*list`. */
static void assert_no_counter_fell(struct libmq_store *store, struct libmq_metric **list)
{
    struct libmq_metric *after;
    OK(libmq_metrics(store, &after, ERR));
    for (const struct libmq_metric *a = *list; a; a = a->next)
        for (const struct libmq_metric *b = after; b && a->kind == LIBMQ_COUNTER; b = b->next)
            if (is_same_series(a, b) && b->value < a->value)
                test_fail(__FILE__, __LINE__, "%s of \"%s\" fell", a->name, a->topic);
    libmq_free(*list);
    *list = after;
}

/* The writer watches, or one reader, or as with mqctl a new reader each time. */
LOOP_TEST(no_counter_falls_when_a_topic_is_deleted, 3)
{
    static const char *const names[] = {"c", "m", "t"};
    struct libmq_store *store = open_busy_store();
    struct libmq_metric *list = NULL;
    OK(libmq_topic_create(store, "c", TOPIC_OPTIONS(.cleanup = LIBMQ_CLEANUP_COMPACT), ERR));
    OK(libmq_queue_create(store, "q", "t", NULL, ERR));
    struct libmq_producer *producer = open_producer(store);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    OK(libmq_subscribe(consumer, "m", ERR));
    OK(libmq_subscribe(consumer, "c", ERR));
    for (int i = 0; i < 3; i++) {
        OK(libmq_transaction_begin(producer, NULL, ERR));
        OK(libmq_produce(producer, "c", 0,
                         &(struct libmq_record){.key = bytes_of("k"), .value = bytes_of("v")},
                         ERR));
        OK((i ? libmq_transaction_commit : libmq_transaction_abort)(producer, ERR));
    }
    drain(consumer);
    OK(libmq_commit(consumer, ERR));
    OK(libmq_clean(store, NULL, ERR));
    OK(libmq_trim(store, "m", 0, 2, ERR));
    struct libmq_store *watched = _i ? open_read_only() : store;
    assert_no_counter_fell(watched, &list);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        OK(libmq_topic_delete(store, names[i], ERR));
        if (_i == 2) {
            OK(libmq_close(watched, ERR));
            watched = open_read_only();
        }
        assert_no_counter_fell(watched, &list);
    }
    libmq_free(list);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(_i ? watched : NULL, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_queue_that_can_not_read_its_records_costs_only_its_own_counts)
{
    struct sim sim;
    struct libmq_metric *list;
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    OK(libmq_queue_create(store, "q", "t", NULL, ERR));
    append_numbered(store, "t", 0, 0, 1, 300000);
    sim.trap = (struct sim_trap){SIM_FAIL, SIM_READ, .number = EPERM};
    OK(libmq_metrics(store, &list, ERR));
    ck_assert_int_eq(value_in(list, "store_read_errors", ""), 1);
    ck_assert_int_eq(value_in(list, "queue_ready_jobs", "t"), -1);
    ck_assert_int_eq(value_in(list, "queue_completed_jobs", "t"), 0);
    ck_assert_int_eq(value_in(list, "store_records", ""), 1);
    libmq_free(list);
    ck_assert_int_eq(metric_sum(store, "queue_ready_jobs"), 1);
    ck_assert_int_eq(metric_sum(store, "store_read_errors"), 0);
    scene_end(&sim, store);
}

TEST(a_partition_that_a_reader_can_not_follow_costs_only_what_rests_on_it)
{
    struct libmq_store *store = open_busy_store();
    struct libmq_metric *list;
    OK(libmq_topic_create(store, "u", NULL, ERR));
    OK(libmq_queue_create(store, "q", "t", NULL, ERR));
    OK(libmq_queue_create(store, "r", "u", NULL, ERR));
    append_numbered(store, "u", 0, 0, 2, 8);
    struct libmq_store *reader = open_read_only();
    append_numbered(store, "t", 0, 3, 2, 8);
    OK(libmq_close(store, ERR));
    REQUIRE(remove("store/t-0/" LMQ_MANIFEST_NAME) == 0 &&
            symlink(LMQ_MANIFEST_NAME, "store/t-0/" LMQ_MANIFEST_NAME) == 0);
    OK(libmq_metrics(reader, &list, ERR));
    ck_assert_int_eq(value_in(list, "store_read_errors", ""), 2);
    ck_assert_int_eq(value_in(list, "partition_end_offset", "t"), -1);
    ck_assert_int_eq(value_in(list, "topic_records", "t"), -1);
    ck_assert_int_eq(value_in(list, "store_records", ""), -1);
    ck_assert_int_eq(value_in(list, "group_lag_records", ""), -1);
    ck_assert_int_eq(value_in(list, "queue_ready_jobs", "t"), -1);
    ck_assert_int_eq(value_in(list, "topic_records", "u"), 2);
    ck_assert_int_eq(value_in(list, "queue_ready_jobs", "u"), 2);
    libmq_free(list);
    OK(libmq_close(reader, ERR));
}

TEST(a_halted_store_shows)
{
    struct sim sim;
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    OK(libmq_queue_create(store, "q", "t", NULL, ERR));
    append_numbered(store, "t", 0, 0, 3, 8);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    drain(consumer);
    ck_assert_int_eq(metric_sum(store, "store_journal_halted"), 0);
    ck_assert_int_eq(metric_sum(store, "store_halted"), 0);
    sim.trap = (struct sim_trap){SIM_FAIL, SIM_SYNC, .number = EIO};
    FAILS(LIBMQ_EUNKNOWN, libmq_commit(consumer, ERR));
    ck_assert_int_eq(metric_sum(store, "store_halted"), 1);
    ck_assert_int_eq(metric_sum(store, "store_journal_halted"), 1);
    ck_assert_int_eq(metric_sum(store, "store_halted_partitions"), 2);
    libmq_consumer_close(consumer, NULL);
    scene_kill(&sim, store);
    sim_free(&sim);
}
