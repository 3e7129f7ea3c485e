#include "totals.h"

#include "table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

struct totals {
    struct libmq_topic_info *topics;
    int32_t partition;
    size_t count;
    struct libmq_partition_info *partitions[]; /* a list for each topic */
};

struct removal {
    struct table table;
    int64_t records;
    int64_t bytes;
};

enum status totals_take(struct libmq_store *store, const char *topic, int32_t partition,
                        struct totals **totals)
{
    struct libmq_topic_info *topics;
    struct libmq_error err;
    int rc = topic ? libmq_topic_describe(store, topic, &topics, &err)
                   : libmq_topic_list(store, &topics, &err);
    size_t count = 0;
    for (const struct libmq_topic_info *each = topics; each; each = each->next)
        count++;
    struct totals *made = *totals =
        calloc(1, sizeof *made + count * sizeof(struct libmq_partition_info *));
    if (!made) {
        libmq_free(topics);
        return FAIL("out of memory");
    }
    made->topics = topics;
    made->partition = partition;
    for (const struct libmq_topic_info *each = topics; each && rc == 0; each = each->next)
        rc = libmq_partition_describe(store, each->name, partition,
                                      &made->partitions[made->count++], &err);
    return check(rc, &err);
}

static void add_change(struct removal *removal, const char *topic,
                       const struct libmq_partition_info *before,
                       const struct libmq_partition_info *now)
{
    const int64_t records = MAX(before->records - now->records, 0);
    const int64_t bytes = MAX((int64_t)before->bytes - (int64_t)now->bytes, 0);
    if (records == 0 && bytes == 0 && before->start_offset == now->start_offset)
        return;
    removal->records += records;
    removal->bytes += bytes;
    table_text(&removal->table, topic);
    table_number(&removal->table, now->partition);
    table_number(&removal->table, now->start_offset);
    table_number(&removal->table, now->end_offset);
    table_number(&removal->table, now->records);
    table_number(&removal->table, records);
    table_number(&removal->table, bytes);
}

enum status totals_conclude(const struct totals *totals, struct libmq_store *store,
                            enum status status)
{
    struct removal removal = {.table.headings = {"TOPIC", "PARTITION", "START", "END", "RECORDS",
                                                 "REMOVED", "FREED-BYTES"}};
    struct libmq_partition_info *const *earlier = totals->partitions;
    struct libmq_error err;
    int rc = 0;
    for (const struct libmq_topic_info *each = totals->topics; each && rc == 0; each = each->next) {
        struct libmq_partition_info *partitions;
        rc = libmq_partition_describe(store, each->name, totals->partition, &partitions, &err);
        for (const struct libmq_partition_info *before = *earlier++, *now = partitions;
             before && now; before = before->next, now = now->next)
            add_change(&removal, each->name, before, now);
        libmq_free(partitions);
    }
    if (rc == 0 && removal.table.count == 0 && !removal.table.out_of_memory) {
        if (status == STATUS_OK)
            puts("Nothing to remove.");
        return status;
    }
    const enum status printed = table_finish(&removal.table, check(rc, &err));
    if (printed == STATUS_OK)
        printf("\nRemoved %" PRId64 " record%s, and freed %" PRId64 " bytes.\n", removal.records,
               removal.records == 1 ? "" : "s", removal.bytes);
    return first_failure(status, printed);
}

void totals_free(struct totals *totals)
{
    if (!totals)
        return;
    for (size_t i = 0; i < totals->count; i++)
        libmq_free(totals->partitions[i]);
    libmq_free(totals->topics);
    free(totals);
}
