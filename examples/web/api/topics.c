#include "../../mqctl/moment.h"
#include "../../mqctl/setting.h"
#include "../../mqctl/store.h"
#include "api.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SEND_TIMEOUT_MS 10000
/* One call costs about as much as describing this many more partitions. */
#define PARTITIONS_FOR_A_CALL 50
/* Finding the records past a retention time takes a call for each partition. */
#define MAX_ESTIMATED_PARTITIONS 256

/* ---- Showing ---- */

/* clang-format off */
static json_t *describe_settings(const struct libmq_topic_info *topic, bool store_is_capped)
{
    json_t *settings = json_array();
    for (size_t i = 0; i < topic->setting_count; i++) {
        const struct libmq_setting *each = &topic->settings[i];
        settings = document_append(settings,
                                   json_pack("{s:s, s:s, s:b, s:s?}",
                                             "name", each->name,
                                             "value", each->value,
                                             "default", each->is_default,
                                             "needs", setting_needs(each, topic->options, store_is_capped)));
    }
    return settings;
}

static json_t *describe_partition(const struct libmq_partition_info *partition)
{
    const char *problem = partition->problem ? partition->problem : partition->moved;
    return json_pack("{s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:o}",
                     "partition", partition->partition,
                     "start_offset", (json_int_t)partition->start_offset,
                     "end_offset", (json_int_t)partition->end_offset,
                     "stable_offset", (json_int_t)partition->stable_offset,
                     "records", (json_int_t)partition->records,
                     "bytes", (json_int_t)partition->bytes,
                     "segments", (json_int_t)partition->segments,
                     "problem", problem ? document_message(problem) : json_null());
}
/* clang-format on */

/* A few partitions of many are asked for one by one. With a limit of 0, none is looked at. */
static json_t *describe_partitions(struct request *request, const struct libmq_topic_info *topic,
                                   struct page page)
{
    const size_t count = (size_t)topic->options->partitions;
    const bool asks_for_each = (page.end - page.skip) * PARTITIONS_FOR_A_CALL < count;
    json_t *partitions = json_array();
    for (size_t next = page.skip; next < MIN(page.end, count) && !has_failed(request);
         next = asks_for_each ? next + 1 : count) {
        struct libmq_partition_info *list;
        outcome(request,
                libmq_partition_describe(request->store, topic->name,
                                         asks_for_each ? (int32_t)next : LIBMQ_ALL_PARTITIONS,
                                         &list, &request->cause));
        for (const struct libmq_partition_info *each = list; each; each = each->next)
            if (page_has(page, (size_t)each->partition))
                partitions = document_append(partitions, describe_partition(each));
        libmq_free(list);
    }
    return partitions;
}

json_t *show_topic(struct request *request)
{
    const char *name = parameter_required(request, "topic");
    const struct page page = parameter_page(request);
    struct libmq_topic_info *topic;
    if (has_failed(request) ||
        outcome(request, libmq_topic_describe(request->store, name, &topic, &request->cause)) != 0)
        return NULL;
    json_t *store = latest_row(request, SCOPE_STORE, "");
    /* clang-format off */
    json_t *object = json_pack("{s:s, s:s, s:i, s:b, s:o, s:o, s:o, s:o}",
                               "name", topic->name,
                               "id", topic->id,
                               "partition_count", topic->options->partitions,
                               "in_memory", topic->options->durability == LIBMQ_MEMORY,
                               "notes", document_name(topic->options->notes),
                               "settings", describe_settings(topic, figure(store, "max_bytes") > 0),
                               "metrics", latest_row(request, SCOPE_TOPIC, name),
                               "partitions", describe_partitions(request, topic, page));
    /* clang-format on */
    json_decref(store);
    libmq_free(topic);
    return object;
}

/* ---- Creating and altering ---- */

static bool read_options(struct request *request, struct libmq_topic_options *options)
{
    *options = (struct libmq_topic_options){
        .size = sizeof *options,
        .partitions = (int32_t)field_number(request, "partitions", 1, LIBMQ_MAX_PARTITIONS, 0),
        .force = field_switch(request, "force")};
    json_t *settings = field_of_type(request, "settings", JSON_OBJECT);
    for (void *at = json_object_iter(settings); at && !has_failed(request);
         at = json_object_iter_next(settings, at)) {
        const char *name = json_object_iter_key(at);
        const char *value = field_text(request, json_object_iter_value(at), name);
        if (value)
            outcome(request, setting_set(options, name, value, &request->cause));
    }
    return !has_failed(request);
}

json_t *create_topic(struct request *request)
{
    const char *name = parameter_required(request, "topic");
    struct libmq_topic_options options;
    return read_options(request, &options)
               ? done(outcome(request,
                              libmq_topic_create(request->store, name, &options, &request->cause)))
               : NULL;
}

json_t *alter_topic(struct request *request)
{
    const char *name = parameter_required(request, "topic");
    struct libmq_topic_options options;
    return read_options(request, &options)
               ? done(outcome(request,
                              libmq_topic_alter(request->store, name, &options, &request->cause)))
               : NULL;
}

json_t *delete_topic(struct request *request)
{
    const char *name = parameter_required(request, "topic");
    return has_failed(request)
               ? NULL
               : done(outcome(request, libmq_topic_delete(request->store, name, &request->cause)));
}

/* ---- What a change would lose ---- */

static bool is_tighter(int64_t limit, int64_t before)
{
    return limit > 0 && (before == LIBMQ_UNLIMITED || limit < before);
}

/* The retention that has an effect. A memory topic has none, nor has one that is only compacted. */
struct retention {
    int64_t ms;
    int64_t bytes;
    bool committed;
};

/* A setting that is 0 in `to` stays as it is in `from`. */
static struct retention retention_after(const struct libmq_topic_options *to,
                                        const struct libmq_topic_options *from)
{
    if (from->durability == LIBMQ_MEMORY ||
        (to->cleanup ? to : from)->cleanup == LIBMQ_CLEANUP_COMPACT)
        return (struct retention){LIBMQ_UNLIMITED, LIBMQ_UNLIMITED, false};
    return (struct retention){(to->retention_ms ? to : from)->retention_ms,
                              (to->retention_bytes ? to : from)->retention_bytes,
                              (to->retention_committed ? to : from)->retention_committed ==
                                  LIBMQ_ON};
}

static bool compacts_more(const struct libmq_topic_options *to,
                          const struct libmq_topic_options *from)
{
    if ((to->cleanup ? to : from)->cleanup == LIBMQ_CLEANUP_DELETE)
        return false;
    return from->cleanup == LIBMQ_CLEANUP_DELETE ||
           is_tighter(to->delete_retention_ms, from->delete_retention_ms) ||
           (to->min_compaction_lag_ms != 0 &&
            MAX(to->min_compaction_lag_ms, 0) < from->min_compaction_lag_ms);
}

static bool drops_more(const struct libmq_topic_options *to, const struct libmq_topic_options *from)
{
    return (to->when_full ? to : from)->when_full == LIBMQ_FULL_DROP_OLDEST &&
           (from->when_full != LIBMQ_FULL_DROP_OLDEST ||
            is_tighter(to->max_bytes, from->max_bytes) ||
            is_tighter(to->memory_bytes, from->memory_bytes));
}

/* This goes by timestamps, and retention by the time of the append, so it is an estimate. */
static int64_t count_past_retention(struct request *request, const char *topic,
                                    const struct libmq_partition_info *partition,
                                    const struct retention *retention)
{
    int64_t offset = partition->start_offset;
    int64_t by_size = 0;
    if (retention->ms > 0 && !has_failed(request))
        outcome(request, libmq_offset_at_time(request->store, topic, partition->partition,
                                              MAX(clock_ms(CLOCK_REALTIME) - retention->ms, 0),
                                              &offset, &request->cause));
    if (retention->bytes > 0 && partition->bytes > (uint64_t)retention->bytes)
        by_size = (int64_t)((double)partition->records *
                            (1 - (double)retention->bytes / (double)partition->bytes));
    return MIN(MAX(offset - partition->start_offset, by_size), partition->records);
}

struct contents {
    int64_t records;
    int64_t bytes;
    int64_t past_retention;
    bool has_transactions; /* if so, `records` includes their markers */
};

/* With `retention`, it also counts the records which that would remove. */
static struct contents measure(struct request *request, const char *topic,
                               const struct retention *retention)
{
    struct contents contents = {0};
    struct libmq_partition_info *partitions = NULL;
    if (!has_failed(request))
        outcome(request, libmq_partition_describe(request->store, topic, LIBMQ_ALL_PARTITIONS,
                                                  &partitions, &request->cause));
    for (const struct libmq_partition_info *each = partitions; each; each = each->next) {
        contents.records += each->records;
        contents.bytes += (int64_t)each->bytes;
        contents.past_retention +=
            retention ? count_past_retention(request, topic, each, retention) : 0;
        contents.has_transactions |= each->has_transactions;
    }
    libmq_free(partitions);
    return contents;
}

json_t *foresee_alter_topic(struct request *request)
{
    const char *name = parameter_required(request, "topic");
    struct libmq_topic_options options;
    struct libmq_topic_info *topic;
    if (!read_options(request, &options) ||
        outcome(request, libmq_topic_describe(request->store, name, &topic, &request->cause)) != 0)
        return NULL;
    const struct retention before = retention_after(topic->options, topic->options);
    const struct retention after = retention_after(&options, topic->options);
    const bool retains_less =
        is_tighter(after.ms, before.ms) || is_tighter(after.bytes, before.bytes);
    const bool removes_otherwise = (after.committed && !before.committed) ||
                                   compacts_more(&options, topic->options) ||
                                   drops_more(&options, topic->options);
    const bool estimates =
        !removes_otherwise && topic->options->partitions <= MAX_ESTIMATED_PARTITIONS;
    libmq_free(topic);
    if (!retains_less && !removes_otherwise)
        return json_null();
    const struct contents contents = measure(request, name, estimates ? &after : NULL);
    if (estimates)
        return json_sprintf(
            "The new retention removes about %s now, of the %s that the topic holds. "
            "More will go later.",
            counted(contents.past_retention, "record").text,
            counted(contents.records, "record").text);
    return json_sprintf(
        "The new settings let the store remove records, up to all %s that the topic holds.",
        counted(contents.records, "record").text);
}

json_t *foresee_delete_topic(struct request *request)
{
    const char *name = parameter_required(request, "topic");
    const struct contents contents = measure(request, name, NULL);
    struct libmq_queue_info *queues;
    if (has_failed(request) ||
        outcome(request, libmq_queue_list(request->store, &queues, &request->cause)) != 0)
        return NULL;
    int64_t queue_count = 0;
    int64_t jobs = 0;
    bool takes_dead_jobs = false;
    for (const struct libmq_queue_info *each = queues; each; each = each->next) {
        if (strcmp(each->topic, name) == 0) {
            queue_count++;
            jobs += each->ready + each->leased + each->delayed + each->dead;
        }
        takes_dead_jobs |= strcmp(each->options->dead_letter_topic, name) == 0;
    }
    libmq_free(queues);
    char of_queues[256] = "";
    if (queue_count > 0)
        snprintf(of_queues, sizeof of_queues, " It also deletes %s, with %s.",
                 counted(queue_count, "queue").text, counted(jobs, "job").text);
    return json_sprintf(
        "This deletes %s%s (%s), and every group's commits on the topic.%s%s",
        contents.has_transactions ? "up to " : "", counted(contents.records, "record").text,
        counted(contents.bytes, "byte").text, of_queues,
        takes_dead_jobs ? " A queue moves its dead jobs here, and those could no longer be retried."
                        : "");
}

/* ---- Sending ---- */

/* Returns an array to free(), or NULL. */
static struct libmq_header *read_headers(struct request *request, size_t *count)
{
    const json_t *array = field_of_type(request, "headers", JSON_ARRAY);
    struct libmq_header *headers = calloc((*count = json_array_size(array)) + 1, sizeof *headers);
    for (size_t i = 0; headers && i < *count; i++) {
        const json_t *header = json_array_get(array, i);
        headers[i].name = field_bytes(request, json_object_get(header, "name"), "a header's name");
        headers[i].value =
            field_bytes(request, json_object_get(header, "value"), "a header's value");
        if (!headers[i].name.data || !json_object_get(header, "value") ||
            json_object_size(header) != 2)
            refuse(request, "each header must be {\"name\": ..., \"value\": ...}");
    }
    return headers;
}

static json_t *produce(struct request *request, const char *topic, int32_t partition,
                       const struct libmq_record *record)
{
    const struct libmq_producer_options options = {.size = sizeof options,
                                                   .timeout_ms = SEND_TIMEOUT_MS};
    struct libmq_producer *producer;
    const struct libmq_ack *ack;
    json_t *place = NULL;
    if (outcome(request,
                libmq_producer_open(request->store, &options, &producer, &request->cause)) == 0 &&
        outcome(request, libmq_produce_wait(producer, topic, partition, record, LIBMQ_FOREVER, &ack,
                                            &request->cause)) == 0)
        place = json_pack("{s:o, s:o}", "partition", document_number(ack->partition), "offset",
                          document_number(ack->offset));
    libmq_producer_close(producer, NULL); /* its one outcome is known */
    if (place)
        store_await_delivery(request->store, topic);
    return place;
}

json_t *send_record(struct request *request)
{
    const char *topic = parameter_required(request, "topic");
    const json_t *value = json_object_get(request->body, "value");
    const int64_t partition =
        field_number(request, "partition", 0, LIBMQ_MAX_PARTITIONS - 1, LIBMQ_ANY_PARTITION);
    struct libmq_record record = {
        .key = field_bytes(request, json_object_get(request->body, "key"), "key"),
        .value = field_bytes(request, value, "value")};
    struct libmq_topic_info *info = NULL;
    struct libmq_header *headers = read_headers(request, &record.header_count);
    record.headers = headers;

    /* On a compacted topic a null value deletes its key, so it must be meant. */
    if (!value)
        refuse(request, "\"value\" is missing; give null for a record with none");
    if (!has_failed(request) &&
        outcome(request, libmq_topic_describe(request->store, topic, &info, &request->cause)) ==
            0 &&
        info->options->durability == LIBMQ_MEMORY)
        refuse_as(request, MHD_HTTP_CONFLICT, "only the host itself can send to a memory topic");
    json_t *place = headers && !has_failed(request)
                        ? produce(request, topic, (int32_t)partition, &record)
                        : NULL;
    libmq_free(info);
    free(headers);
    return place;
}
