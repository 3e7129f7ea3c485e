#include "client/fixture.h"
#include "support/tree.h"

#include <stdio.h>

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
        REQUIRE(total > 0 && total == metric_sum(store, name[1]) &&
                total == metric_sum(store, name[2]));
    }
    ck_assert_int_eq(metric_sum(store, "store_records"), 12);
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
