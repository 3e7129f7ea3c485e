/* ListOffsets and DeleteRecords. */
#include "request.h"

#define LATEST (-1)
#define EARLIEST (-2)

static void take_time(struct request *request, struct part *part)
{
    if (request->version >= 4)
        take_i32(&request->in); /* the leader's epoch */
    part->timestamp = take_i64(&request->in);
}

static void put_found(struct request *request, struct part *part)
{
    put_code(request, part);
    put_i64(&request->out, part->timestamp);
    put_i64(&request->out, part->offset);
    if (request->version >= 4)
        put_i32(&request->out, -1);
}

/* Kafka gives the record's own time with its offset, and -1 for both if there is none. */
static void find_time(const struct request *request, struct part *part, int64_t timestamp)
{
    const struct libmq_consumer_options options = {.size = sizeof options,
                                                   .isolation = request->fetch.isolation};
    struct libmq_consumer *consumer;
    const struct libmq_message *message;
    int rc = libmq_consumer_open(request->broker->store, &options, &consumer, NULL);
    if (rc == 0 && (rc = libmq_assign(consumer, part->topic, part->partition, NULL)) == 0 &&
        (rc = libmq_seek_time(consumer, part->topic, part->partition, timestamp, NULL)) == 0 &&
        (rc = libmq_poll(consumer, 0, &message, NULL)) == 0) {
        part->offset = message->offset;
        part->timestamp = message->timestamp;
    }
    part->code = rc == LIBMQ_ETIMEDOUT ? KAFKA_NONE : code_of(rc);
    libmq_consumer_close(consumer, NULL);
}

static void list_offsets(struct request *request)
{
    for (size_t i = 0; i < request->part_count; i++) {
        struct part *part = &request->parts[i];
        struct libmq_partition_info info;
        const int64_t timestamp = part->timestamp;
        part->timestamp = -1;
        if (!part_describe(part, &info))
            continue;
        if (timestamp == LATEST)
            part->offset = request->fetch.isolation == LIBMQ_READ_COMMITTED ? info.stable_offset
                                                                            : info.end_offset;
        else if (timestamp == EARLIEST)
            part->offset = info.start_offset;
        else if (timestamp < 0)
            part->code = KAFKA_UNSUPPORTED_VERSION;
        else
            find_time(request, part, timestamp);
    }
    put_throttle(request, 2);
    parts_put(request, put_found);
}

void handle_list_offsets(struct request *request)
{
    struct input *in = &request->in;
    take_i32(in); /* a follower's id */
    request->fetch.isolation =
        request->version >= 2 && take_i8(in) ? LIBMQ_READ_COMMITTED : LIBMQ_READ_UNCOMMITTED;
    parts_take(request, take_count(in), take_time);
    if (request_is_sound(request))
        request_send_on_errand(request, list_offsets, NULL);
}

static void take_offset(struct request *request, struct part *part)
{
    part->offset = take_i64(&request->in);
}

static void put_start(struct request *request, struct part *part)
{
    struct libmq_partition_info info;
    part_describe(part, &info);
    put_i64(&request->out, part->code ? -1 : info.start_offset);
    put_code(request, part);
}

void handle_delete_records(struct request *request)
{
    parts_take(request, take_count(&request->in), take_offset);
    for (size_t i = 0; i < request->part_count && !request->in.failed; i++) {
        struct part *part = &request->parts[i];
        struct libmq_partition_info info;
        if (!part_describe(part, &info))
            continue;
        const int rc =
            part->offset < LATEST
                ? LIBMQ_ERANGE
                : libmq_trim(request->broker->store, part->topic, part->partition,
                             part->offset == LATEST ? LIBMQ_OFFSET_END : part->offset, NULL);
        part->code = rc == LIBMQ_EBUSY ? KAFKA_POLICY_VIOLATION : code_of(rc);
    }
    put_throttle(request, 0);
    parts_put(request, put_start);
}
