#include "admin/foreign.h"

#include "io/file.h"

/* A message of magic 0 or 1 starts as a batch does, up to the magic. Then come a byte of
 * attributes, a timestamp if the magic is 1, and a key and a value, each behind its length. */
#define OLD_ATTRIBUTES_END 18
#define OLD_TIMESTAMP_BYTES 8
#define OLD_LENGTH_BYTES 4

int lmq_foreign_open(struct lmq_io *io, const char *path, struct lmq_buffer *window,
                     struct lmq_scan *scan, struct libmq_error *err)
{
    const int64_t size = io->size(io, path);
    const int fd = size < 0 ? (int)size : io->open(io, path, LMQ_OPEN_READ);
    int rc = lmq_io_check(fd, "open", lmq_quote(path).text, err);
    if (rc != 0)
        return rc;
    /* A directory can be opened too, so only a read shows that this is a file. */
    rc = lmq_io_check(io->read(io, fd, &(uint8_t){0}, 1, 0), "read", lmq_quote(path).text, err);
    if (rc != 0) {
        io->close(io, fd);
        return rc;
    }
    lmq_scan_start(scan, io, fd, window, lmq_first_mark(0), (struct lmq_mark){INT64_MAX, size, -1});
    scan->lenient = true;
    return 0;
}

/* Returns 1, 0 if the file ends first, or a negative errno. */
static int read_at(const struct lmq_scan *scan, int64_t position, uint8_t *data, int64_t size)
{
    if (size > scan->end.position - position)
        return 0;
    const int64_t got = scan->io->read(scan->io, scan->fd, data, (size_t)size, position);
    return got < 0 ? (int)got : got == size;
}

/* Moves `*position` past an old message, if one starts there, and returns as read_at() does. Many
 * a file has a 0 where the magic would be, so the message's lengths must add up as well. */
static int pass_old_message(const struct lmq_scan *scan, int magic, int64_t *position)
{
    uint8_t bytes[OLD_ATTRIBUTES_END];
    int result = read_at(scan, *position, bytes, sizeof bytes);
    if (result != 1 || lmq_batch_magic(bytes) != magic)
        return LMQ_MIN(result, 0);
    const int64_t end = *position + lmq_batch_claimed_size(bytes);
    int64_t at = *position + OLD_ATTRIBUTES_END + (magic == 1 ? OLD_TIMESTAMP_BYTES : 0);
    for (int field = 0; field < 2; field++) {
        if ((result = read_at(scan, at, bytes, OLD_LENGTH_BYTES)) != 1)
            return result;
        const uint32_t length = lmq_load32(bytes);
        at += OLD_LENGTH_BYTES + (length == UINT32_MAX ? 0 : (int64_t)length);
    }
    if (at != end || end > scan->end.position)
        return 0;
    *position = end;
    return 1;
}

static int find_old_messages(const struct lmq_scan *scan, struct lmq_anomaly *anomaly)
{
    static const char *const problems[] = {"it has Kafka's old message format, magic 0",
                                           "it has Kafka's old message format, magic 1"};
    int result = 0;
    for (int magic = 0; result == 0 && magic < (int)LMQ_COUNT(problems); magic++) {
        int64_t position = scan->at.position;
        while ((result = pass_old_message(scan, magic, &position)) == 1)
            *anomaly = (struct lmq_anomaly){.kind = LMQ_ANOMALY_OLD_FORMAT,
                                            .problem = problems[magic],
                                            .end_position = position};
    }
    return result;
}

int lmq_foreign_explain(struct lmq_scan *scan, struct lmq_anomaly *anomaly)
{
    *anomaly =
        (struct lmq_anomaly){.kind = LMQ_ANOMALY_DAMAGE, .problem = "it is not a record batch"};
    struct lmq_scan trial = *scan;
    trial.end.position = INT64_MAX;
    int result = lmq_scan_hop(&trial);
    if (result == 1) {
        anomaly->has_header = true;
        anomaly->header = trial.batch;
        anomaly->problem = trial.at.position > scan->end.position
                               ? "it runs past the end of the file"
                               : "its checksum is wrong";
    } else if (result == 0 && (result = lmq_scan_is_at_padding(scan)) == 1) {
        *anomaly = (struct lmq_anomaly){.kind = LMQ_ANOMALY_ZEROS,
                                        .problem = "it is zeros to the end of the file",
                                        .end_position = scan->end.position};
    } else if (result == 0) {
        result = find_old_messages(scan, anomaly);
    }
    return LMQ_MIN(result, 0);
}
