#include "cleaner/removal.h"

#include "admin/admin.h"

int64_t start_of(struct libmq_store *store)
{
    return partition_of(store, "t", 0).start_offset;
}

void assert_range(struct libmq_store *store, int64_t start, int64_t end)
{
    const struct libmq_partition_info info = partition_of(store, "t", 0);
    ck_assert_int_eq(info.start_offset, start);
    ck_assert_int_eq(info.end_offset, end);
    ck_assert_int_eq(info.records, end - start);
    struct libmq_consumer *consumer;
    OK(libmq_consumer_open(store, NULL, &consumer, ERR));
    OK(libmq_assign(consumer, "t", 0, ERR));
    for (int64_t offset = start; offset < end; offset++) {
        const struct libmq_message *message = next_message(consumer);
        REQUIRE(message->offset == offset && number_of(message->value) == (uint64_t)offset);
    }
    ck_assert_int_eq(drain(consumer), 0);
    OK(libmq_consumer_close(consumer, ERR));
}

int64_t counted(struct libmq_store *store, const char *name)
{
    const int64_t removed = metric_sum(store, "store_removed_records");
    ck_assert_int_eq(metric_sum(store, "store_produced_records"),
                     metric_sum(store, "store_records") + removed);
    ck_assert_int_eq(removed, metric_sum(store, "store_expired_records") +
                                  metric_sum(store, "store_dropped_records") +
                                  metric_sum(store, "store_trimmed_records") +
                                  metric_sum(store, "store_compacted_records"));
    return metric_sum(store, name);
}

void assert_verifies(struct sim *sim)
{
    struct libmq_finding *findings;
    OK(lmq_verify(sim_io(sim, false), true, "store", NULL, &findings, ERR));
    if (findings)
        test_fail(__FILE__, __LINE__, "verify: %s", findings->message);
}
