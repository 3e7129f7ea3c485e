/* Lines go to the producer without waiting, and their outcomes are collected between reads. At the
 * first failure no more are sent, so that the message can say exactly what is stored.
 * A record's token is its number from 0, which makes it one less than its line's. */
#include "arguments.h"
#include "lines.h"
#include "output.h"
#include "stop.h"
#include "store.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* How long new input may wait while we wait for the disk. */
#define IDLE_SLICE_MS 1
#define MAX_ACK_BYTES 32

enum {
    FLAG_PARTITION,
    FLAG_KEY_SEPARATOR,
    FLAG_PRINT_ACKS
};

/* Lines that have something in common. */
struct tally {
    uint64_t count;
    uint64_t first_line;
};

struct feed {
    const char *topic;
    int32_t partition;
    struct libmq_bytes separator;
    int32_t max_message_bytes;
    struct libmq_producer *producer;
    uint64_t accepted;
    struct tally keyless;
    struct tally unwritten;
    struct tally unknown;
    struct lines input;
    struct output acks;
};

static void tally_add(struct tally *tally, uint64_t line)
{
    if (tally->count++ == 0 || line < tally->first_line)
        tally->first_line = line;
}

static void print_ack(struct output *acks, const struct libmq_ack *ack)
{
    /* A pipe takes this much whole, so even a kill leaves no half line in it. */
    if (acks->used + MAX_ACK_BYTES > PIPE_BUF)
        output_flush(acks);
    output_add_number(acks, ack->partition);
    output_add(acks, " ", 1);
    output_add_number(acks, ack->offset);
    output_add(acks, "\n", 1);
}

/* Waits until every record is settled or the time is up, then takes the outcomes that are there.
 * Returns LIBMQ_ETIMEDOUT, which is no failure, while some are still to come. */
static int settle(struct feed *feed, int64_t timeout_ms)
{
    struct libmq_error err;
    int rc = libmq_flush(feed->producer, timeout_ms, &err);
    if (rc != 0 && rc != LIBMQ_ETIMEDOUT)
        report("%s", err.message);

    const struct libmq_ack *ack;
    while (libmq_poll_ack(feed->producer, 0, &ack, NULL) == 0) {
        if (ack->status == 0) {
            print_ack(&feed->acks, ack);
        } else {
            rc = ack->status;
            tally_add(rc == LIBMQ_EUNKNOWN ? &feed->unknown : &feed->unwritten, ack->token + 1);
        }
    }
    output_flush(&feed->acks);
    return rc;
}

static bool can_go_on(const struct feed *feed, int settled)
{
    return (settled == 0 || settled == LIBMQ_ETIMEDOUT) && feed->acks.error == 0;
}

/* The writer may be waiting for an ack before it sends more, so we block only with none owed. */
static enum status read_more(struct feed *feed)
{
    int settled = settle(feed, 0);
    while (settled == LIBMQ_ETIMEDOUT && !lines_can_read())
        settled = settle(feed, IDLE_SLICE_MS);
    if (!can_go_on(feed, settled))
        return STATUS_FAILED;
    if (stop_requested())
        return FAIL("stopped by a signal");
    return lines_read(&feed->input);
}

static bool starts_with(struct libmq_bytes line, const char *prefix)
{
    return line.size >= strlen(prefix) && memcmp(line.data, prefix, strlen(prefix)) == 0;
}

/* Records are any bytes, so none are converted or refused; but these are rarely what was meant. */
static void warn_of_foreign_text(struct libmq_bytes line)
{
    if (starts_with(line, "\xef\xbb\xbf"))
        report("warning: line 1 starts with a UTF-8 byte order mark, which is stored with it");
    else if (starts_with(line, "\xff\xfe") || starts_with(line, "\xfe\xff"))
        report("warning: the input starts like UTF-16, but is split at LF bytes and stored as it "
               "is; convert text first, with iconv -f UTF-16 -t UTF-8");
    else if (memchr(line.data, '\r', line.size))
        report("warning: line 1 holds a CR, which is stored with it; only LF and CRLF end a line");
}

static struct libmq_record record_of(struct libmq_bytes line, struct libmq_bytes separator)
{
    const char *start = line.data;
    const char *found =
        separator.data ? memmem(start, line.size, separator.data, separator.size) : NULL;
    if (!found)
        return (struct libmq_record){.value = line};
    const size_t key_size = (size_t)(found - start);
    return (struct libmq_record){
        .key = {start, key_size},
        .value = {found + separator.size, line.size - key_size - separator.size},
    };
}

static enum status send_line(struct feed *feed, struct libmq_bytes line)
{
    if (feed->accepted == 0)
        warn_of_foreign_text(line);
    const struct libmq_record record = record_of(line, feed->separator);
    struct libmq_error err;
    int rc;
    /* The producer waits for the disk without limit, so it is full only of acks to be taken. */
    while ((rc = libmq_produce(feed->producer, feed->topic, feed->partition, &record, &err)) ==
           LIBMQ_EFULL)
        if (!can_go_on(feed, settle(feed, 0)))
            return STATUS_FAILED;
    if (rc != 0)
        return FAIL("stopped at line %" PRIu64 ": %s", feed->accepted + 1, err.message);
    feed->accepted++;
    if (feed->separator.data && !record.key.data)
        tally_add(&feed->keyless, feed->accepted);
    return STATUS_OK;
}

static enum status send_input(struct feed *feed)
{
    enum status status = STATUS_OK;
    while (status == STATUS_OK) {
        struct libmq_bytes line;
        switch (lines_next(&feed->input, &line)) {
        case LINE_READY:
            status = send_line(feed, line);
            break;
        case LINE_INCOMPLETE:
            status = read_more(feed);
            break;
        case LINE_TOO_LONG:
            return FAIL("line %" PRIu64 " is too long for topic \"%s\", whose max.message.bytes "
                        "is %" PRId32,
                        feed->accepted + 1, feed->topic, feed->max_message_bytes);
        case LINE_NONE_LEFT:
            return STATUS_OK;
        }
    }
    return status;
}

static void report_tally(struct tally tally, const char *what)
{
    if (tally.count > 0)
        report("%s: %" PRIu64 " %s, the first being line %" PRIu64, what, tally.count,
               tally.count == 1 ? "line" : "lines", tally.first_line);
}

static enum status conclude(struct feed *feed, enum status status)
{
    if (settle(feed, LIBMQ_FOREVER) != 0)
        status = STATUS_FAILED;
    status = first_failure(status, output_status(&feed->acks));
    report_tally(feed->keyless, "warning: no key separator, and so no key");
    report_tally(feed->unwritten, "not written");
    report_tally(feed->unknown, "may or may not be stored");
    const uint64_t stored = feed->accepted - feed->unwritten.count - feed->unknown.count;
    if (status != STATUS_OK)
        report("%" PRIu64 " %s stored", stored, stored == 1 ? "line was" : "lines were");
    return status;
}

/* Learns the topic's limit, and refuses a bad topic or partition even if no input ever comes. */
static enum status inspect_topic(struct feed *feed, struct libmq_store *store)
{
    struct libmq_topic_info *topic;
    struct libmq_partition_info *partition = NULL;
    struct libmq_error err;
    int rc = libmq_topic_describe(store, feed->topic, &topic, &err);
    if (rc == 0) {
        feed->max_message_bytes = topic->options->max_message_bytes;
        feed->input.limit = (size_t)feed->max_message_bytes + feed->separator.size;
    }
    if (rc == 0 && feed->partition != LIBMQ_ANY_PARTITION)
        rc = libmq_partition_describe(store, feed->topic, feed->partition, &partition, &err);
    libmq_free(partition);
    libmq_free(topic);
    return check(rc, &err);
}

static enum status read_flags(struct feed *feed, const struct arguments *arguments)
{
    const char *separator = flag_text(arguments, FLAG_KEY_SEPARATOR);
    if (separator && (*separator == '\0' || strchr(separator, '\n')))
        return MISUSE("--key-separator can't be empty or hold a newline");
    feed->separator = (struct libmq_bytes){separator, separator ? strlen(separator) : 0};
    return flag_partition(arguments, FLAG_PARTITION, &feed->partition);
}

static enum status produce(const struct arguments *arguments)
{
    const struct libmq_producer_options options = {
        .size = sizeof options,
        .timeout_ms = LIBMQ_FOREVER,
        .acks = flag_text(arguments, FLAG_PRINT_ACKS) != NULL,
    };
    struct feed feed = {.topic = arguments->operands[1], .partition = LIBMQ_ANY_PARTITION};
    struct libmq_store *store = NULL;
    struct libmq_error err;

    enum status status = read_flags(&feed, arguments);
    if (status == STATUS_OK)
        status = store_open(arguments->operands[0], LIBMQ_OPEN_EXISTING, &store);
    if (status == STATUS_OK)
        status = store_require_on_disk(store, feed.topic);
    if (status == STATUS_OK)
        status = inspect_topic(&feed, store);
    if (status == STATUS_OK)
        status = check(libmq_producer_open(store, &options, &feed.producer, &err), &err);
    if (status == STATUS_OK) {
        stop_on_signals();
        status = conclude(&feed, send_input(&feed));
    }
    lines_free(&feed.input);
    libmq_producer_close(feed.producer, NULL); /* every outcome has been taken */
    return store_close(store, status);
}

const struct command produce_command = {
    .name = "produce",
    .summary = "store each line of standard input as a record",
    .details = "Stores each line of standard input as one record, unchanged but for its LF or\n"
               "CRLF, and exits 0 once all are acknowledged. Needs the store's lock.",
    .operands = {"STORE", "TOPIC"},
    .required_operands = 2,
    .flags =
        {
            [FLAG_PARTITION] = {"partition", "N",
                                .help = "store there, not by key or spread evenly"},
            [FLAG_KEY_SEPARATOR] = {"key-separator", "TEXT",
                                    .help = "split each line at its first TEXT: key, then value"},
            [FLAG_PRINT_ACKS] = {"print-acks",
                                 .help = "print PARTITION OFFSET as each is acknowledged"},
        },
    .run = produce,
};
