#include "admin/admin.h"

int lmq_meter_init(struct lmq_meter *meter, const struct libmq_maintenance_options *options,
                   struct libmq_error *err)
{
    *meter = (struct lmq_meter){0};
    return lmq_sized_read(&meter->options, sizeof meter->options, options,
                          "libmq_maintenance_options", err);
}

static int count_bytes(void *context, struct lmq_log *log, struct libmq_error *err)
{
    (void)err;
    *(uint64_t *)context += (uint64_t)lmq_log_bytes(log);
    return 0;
}

void lmq_meter_start(struct lmq_meter *meter, struct libmq_store *store)
{
    lmq_logs_visit(store, count_bytes, &meter->total, NULL);
    lmq_meter_advance(meter, 0);
}

void lmq_meter_advance(struct lmq_meter *meter, int64_t bytes)
{
    meter->done += (uint64_t)bytes;
    meter->total = LMQ_MAX(meter->total, meter->done);
    if (meter->options.meter)
        meter->options.meter(meter->options.meter_context, meter->done, meter->total);
}

int lmq_logs_visit(struct libmq_store *store, lmq_log_fn *visit, void *context,
                   struct libmq_error *err)
{
    const struct lmq_table *topics = &store->catalogue.by_name;
    int rc = visit(context, store->offsets.log, err);
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        const struct lmq_topic *topic = topics->rows[i].item;
        for (int32_t k = 0;
             rc == 0 && k < topic->entry.partitions && !lmq_entry_is_in_memory(&topic->entry); k++)
            rc = visit(context, topic->logs[k], err);
    }
    return rc;
}
