/* Records are read from the files, so browsing takes nothing from the host. */
#include "api.h"
#include "search.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define USUAL_LIMIT 50
#define PREVIEW_VALUE_BYTES 2048
#define PREVIEW_FIELD_BYTES 256
#define PREVIEW_HEADERS 32

/* ---- Previews ---- */

/* Text is cut between characters, so that it stays text. */
static struct libmq_bytes cut(struct libmq_bytes bytes, size_t limit, bool *is_cut)
{
    const unsigned char *data = bytes.data;
    if (bytes.size <= limit)
        return bytes;
    bytes.size = limit;
    for (int i = 0; i < 3 && (data[bytes.size] & 0xc0) == 0x80; i++)
        bytes.size--;
    *is_cut = true;
    return bytes;
}

json_t *preview_record(const struct libmq_message *message)
{
    struct libmq_header headers[PREVIEW_HEADERS];
    struct libmq_message preview = *message;
    bool is_cut = message->header_count > PREVIEW_HEADERS;
    preview.key = cut(message->key, PREVIEW_FIELD_BYTES, &is_cut);
    preview.value = cut(message->value, PREVIEW_VALUE_BYTES, &is_cut);
    preview.headers = headers;
    preview.header_count = MIN(message->header_count, PREVIEW_HEADERS);
    for (size_t i = 0; i < preview.header_count; i++)
        headers[i] =
            (struct libmq_header){cut(message->headers[i].name, PREVIEW_FIELD_BYTES, &is_cut),
                                  cut(message->headers[i].value, PREVIEW_FIELD_BYTES, &is_cut)};
    json_t *object =
        document_set(document_record(&preview), "partition", json_integer(message->partition));
    object = document_set(object, "value_bytes", json_integer((json_int_t)message->value.size));
    return document_set(object, "cut", json_boolean(is_cut));
}

/* ---- Starting a search ---- */

/* Returns how many partitions the topic has, or 0 after a failure. */
static int32_t count_partitions(struct request *request, const char *name)
{
    struct libmq_topic_info *topic;
    if (has_failed(request) ||
        outcome(request, libmq_topic_describe(request->store, name, &topic, &request->cause)) != 0)
        return 0;
    const int32_t count = topic->options->partitions;
    if (topic->options->durability == LIBMQ_MEMORY)
        refuse_as(request, MHD_HTTP_CONFLICT,
                  "a memory topic's records live only inside the host, so they can't be shown");
    libmq_free(topic);
    return has_failed(request) ? 0 : count;
}

/* Reads numbers with `separator` between them. Returns how many, or 0 if the text is not such. */
static size_t read_numbers(const char *text, char separator, int64_t *numbers, size_t capacity)
{
    for (size_t count = 0; count < capacity && *text >= '0' && *text <= '9'; text++) {
        char *end;
        errno = 0;
        numbers[count++] = strtoll(text, &end, 10);
        if (errno != 0 || *(text = end) != separator)
            return errno == 0 && !*text ? count : 0;
    }
    return 0;
}

/* Returns a search with a lane for each partition that the parameter names, or NULL. */
static struct search *new_search(struct request *request, const char *parameter)
{
    const char *topic = parameter_required(request, "topic");
    const char *text = parameter_text(request, parameter);
    const int32_t partitions = count_partitions(request, topic);
    int64_t range[2] = {0, MIN(partitions, MAX_LANES) - 1};
    const size_t given = text ? read_numbers(text, '-', range, 2) : 2;
    const int64_t count = given == 2 ? range[1] - range[0] : 0;
    if (given == 0 || count < 0 || count >= MAX_LANES)
        refuse(request, "\"%s\" takes a number, or a range of up to %d such as 0-15", parameter,
               MAX_LANES);
    else if (range[0] + count >= partitions)
        refuse_as(request, MHD_HTTP_NOT_FOUND, "the topic has %s, numbered from 0",
                  counted(partitions, "partition").text);
    struct search *search =
        has_failed(request)
            ? NULL
            : calloc(1, sizeof *search + ((size_t)count + 1) * sizeof *search->lanes);
    if (!search)
        return NULL;
    *search = (struct search){.store = request->store,
                              .topic = topic,
                              .damage = json_array(),
                              .lane_count = (size_t)count + 1};
    for (size_t i = 0; i < search->lane_count; i++)
        search->lanes[i].partition = (int32_t)range[0] + (int32_t)i;
    return search;
}

static void free_search(struct search *search)
{
    if (search)
        json_decref(search->damage);
    free(search);
}

/* Takes one offset for all lanes, or one for each. Gives -1 for each if there is no parameter. */
static void read_offsets(struct request *request, const char *name, size_t lanes, int64_t *offsets)
{
    const char *text = parameter_text(request, name);
    offsets[0] = -1;
    const size_t count = text ? read_numbers(text, ',', offsets, lanes) : 1;
    if (count != 1 && count != lanes)
        refuse(request, "\"%s\" takes an offset, or one for each partition with commas between",
               name);
    for (size_t i = MAX(count, 1); i < lanes; i++)
        offsets[i] = offsets[0];
}

static void place_lanes(struct request *request, struct search *search)
{
    const int64_t time = parameter_number(request, "time", INT64_MAX, -1);
    int64_t from[MAX_LANES];
    int64_t until[MAX_LANES];
    read_offsets(request, "from", search->lane_count, from);
    read_offsets(request, "until", search->lane_count, until);
    for (size_t i = 0; i < search->lane_count && !has_failed(request); i++) {
        struct lane *lane = &search->lanes[i];
        struct libmq_partition_info *info;
        if ((time >= 0 && from[i] < 0 &&
             outcome(request, libmq_offset_at_time(search->store, search->topic, lane->partition,
                                                   time, &from[i], &request->cause)) != 0) ||
            outcome(request, libmq_partition_describe(search->store, search->topic, lane->partition,
                                                      &info, &request->cause)) != 0)
            return;
        const int64_t start = info->start_offset;
        const int64_t end = MAX(info->stable_offset, start);
        lane->at = from[i] >= 0 ? MIN(MAX(from[i], start), end) : search->goes_back ? end : start;
        lane->stop = search->goes_back ? MIN(MAX(until[i], start), lane->at)
                                       : MAX(until[i] >= 0 ? MIN(until[i], end) : end, lane->at);
        if (info->problem && info->segments == 0)
            json_array_append_new(search->damage, document_message(info->problem));
        libmq_free(info);
    }
}

/* ---- Pages of records ---- */

static json_t *describe_places(const struct search *search)
{
    json_t *places = json_array();
    for (size_t i = 0; i < search->lane_count; i++)
        places = document_append(places, json_integer(search->lanes[i].at));
    return places;
}

static void add_preview(void *context, const struct libmq_message *message)
{
    json_t **records = context;
    *records = document_append(*records, preview_record(message));
}

static json_t *describe_page(struct request *request, struct search *search)
{
    json_t *from = describe_places(search);
    json_t *records = json_array();
    bool has_more = false;
    outcome(request, search_run(search, add_preview, &records, &request->cause));
    for (size_t i = 0; i < search->lane_count; i++)
        has_more |= search->lanes[i].at != search->lanes[i].stop;
    /* clang-format off */
    return json_pack("{s:i, s:o, s:o, s:o, s:b, s:I, s:O}",
                     "first_partition", search->lanes[0].partition,
                     "records", records,
                     "from", from,
                     "next", describe_places(search),
                     "more", has_more,
                     "examined", (json_int_t)search->examined,
                     "damage", search->damage);
    /* clang-format on */
}

json_t *list_records(struct request *request)
{
    const char *order = parameter_text(request, "order");
    const int64_t limit = parameter_number(request, "limit", MAX_FOUND, USUAL_LIMIT);
    if (order && strcmp(order, "newest") != 0 && strcmp(order, "oldest") != 0)
        refuse(request, "\"order\" takes newest or oldest");
    struct search *search = new_search(request, "partitions");
    if (!search)
        return NULL;
    search->goes_back = !order || strcmp(order, "newest") == 0;
    search->key = parameter_bytes(request, "key");
    search->text = parameter_bytes(request, "text");
    search->limit = (size_t)MAX(limit, 1);
    place_lanes(request, search);
    json_t *page = has_failed(request) ? NULL : describe_page(request, search);
    free_search(search);
    return page;
}

/* ---- One whole record ---- */

static void find_one(struct request *request, take_fn *take, void *context)
{
    parameter_required(request, "partition");
    parameter_required(request, "offset");
    parameter_number(request, "partition", LIBMQ_MAX_PARTITIONS, 0);
    const int64_t offset = parameter_number(request, "offset", INT64_MAX - 1, 0);
    struct search *search = new_search(request, "partition");
    if (!search)
        return;
    search->limit = 1;
    search->lanes[0].at = offset;
    search->lanes[0].stop = offset + 1;
    if (outcome(request, search_run(search, take, context, &request->cause)) == 0 &&
        search->lanes[0].count == 0)
        refuse_as(request, MHD_HTTP_NOT_FOUND, "%s",
                  json_array_size(search->damage) > 0
                      ? json_string_value(json_array_get(search->damage, 0))
                      : "there is no record at that offset; it may have been removed");
    free_search(search);
}

static void take_record(void *context, const struct libmq_message *message)
{
    *(json_t **)context =
        document_set(document_record(message), "partition", json_integer(message->partition));
}

json_t *show_record(struct request *request)
{
    json_t *record = NULL;
    find_one(request, take_record, &record);
    return record;
}

static void take_value(void *context, const struct libmq_message *message)
{
    struct request *request = context;
    request->content_type = "application/octet-stream";
    request->size = message->value.size;
    if ((request->bytes = malloc(request->size + 1)) && request->size > 0)
        memcpy(request->bytes, message->value.data, request->size);
}

json_t *show_value(struct request *request)
{
    find_one(request, take_value, request);
    return NULL;
}
