/* Turns each line of standard input into a record, for the feed. */
#include "../arguments.h"
#include "../duplicates.h"
#include "../entry.h"
#include "../feed.h"
#include "../lines.h"
#include "../moment.h"
#include "../stop.h"
#include "../store.h"

#include <inttypes.h>
#include <string.h>

#define DEFAULT_TIMEOUT_S 30

enum {
    FLAG_PARTITION,
    FLAG_KEY_SEPARATOR,
    FLAG_PRINT_ACKS,
    FLAG_JSON,
    FLAG_RAW,
    FLAG_REPARTITION,
    FLAG_TIMEOUT,
    FLAG_ROUTING_KEY,
    FLAG_ID,
    FLAG_DELAY,
    FLAG_TTL,
    FLAG_PRIORITY
};

struct intake {
    int32_t partition;
    struct libmq_bytes separator;
    bool is_json;
    bool repartitions;
    bool has_terms;
    struct libmq_record_options terms;
    struct libmq_topic_info *topic;
    uint64_t line; /* the number of the last that was read */
    struct tally keyless;
    struct lines input;
    struct entry entry;
    struct feed feed;
};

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

/* The library would refuse it too, but can't say where a line's key comes from. */
static enum status send_parcel(struct intake *intake, const struct parcel *parcel)
{
    if (parcel->record.key.data || intake->topic->options->cleanup == LIBMQ_CLEANUP_DELETE)
        return feed_send(&intake->feed, parcel);
    return FAIL("stopped at line %" PRIu64 ": topic \"%s\" is compacted, so each record needs a "
                "key; %s",
                parcel->line, intake->topic->name,
                intake->is_json          ? "give it a \"key\""
                : intake->separator.data ? "this line lacks the key separator"
                                         : "use --key-separator or --json");
}

static enum status send_text(struct intake *intake, struct libmq_bytes line)
{
    if (intake->line == 1 && !intake->input.is_raw && memchr(line.data, '\r', line.size))
        report("warning: line 1 holds a CR, which is stored with it; only LF and CRLF end a line");
    struct parcel parcel = {.record = record_of(line, intake->separator),
                            .partition = intake->partition,
                            .line = intake->line};
    parcel.record.options = intake->has_terms ? &intake->terms : NULL;
    const enum status status = send_parcel(intake, &parcel);
    if (status == STATUS_OK && intake->separator.data && !parcel.record.key.data)
        tally_add(&intake->keyless, intake->line);
    return status;
}

static enum status send_entry(struct intake *intake, const struct entry *entry)
{
    const int32_t partitions = intake->topic->options->partitions;
    struct parcel parcel = {entry->record, entry->is_undated, intake->partition, intake->line};
    if (parcel.partition == LIBMQ_ANY_PARTITION && !intake->repartitions)
        parcel.partition = entry->partition;

    if (parcel.partition >= partitions)
        return FAIL("stopped at line %" PRIu64 ": topic \"%s\" has no partition %" PRId32
                    "; add partitions with mqctl alter, or give --repartition to place records by "
                    "their keys",
                    parcel.line, intake->topic->name, parcel.partition);
    return send_parcel(intake, &parcel);
}

static enum status send_json(struct intake *intake, struct libmq_bytes line)
{
    if (entry_is_blank(line))
        return STATUS_OK;
    const enum status status = entry_parse(&intake->entry, line, intake->line);
    return status == STATUS_OK ? send_entry(intake, &intake->entry) : status;
}

static enum status read_more(struct intake *intake)
{
    if (feed_idle(&intake->feed) != STATUS_OK)
        return STATUS_FAILED;
    if (stop_requested())
        return FAIL("stopped by a signal");
    return lines_read(&intake->input);
}

static enum status refuse_text(const struct intake *intake, const char *cause, const char *command)
{
    return FAIL("stopped at line 1: the input %s; convert it with %s%s", cause, command,
                intake->is_json ? "" : ", or give --raw to store its bytes as they are");
}

static enum status send_input(struct intake *intake)
{
    enum status status = STATUS_OK;
    while (status == STATUS_OK) {
        struct libmq_bytes line;
        switch (lines_next(&intake->input, &line)) {
        case LINE_READY:
            intake->line++;
            status = intake->is_json ? send_json(intake, line) : send_text(intake, line);
            break;
        case LINE_INCOMPLETE:
            status = read_more(intake);
            break;
        case LINE_TOO_LONG:
            return FAIL("line %" PRIu64 " is too long for topic \"%s\", whose max.message.bytes "
                        "is %" PRId32,
                        intake->line + 1, intake->topic->name,
                        intake->topic->options->max_message_bytes);
        case LINE_WIDE_TEXT:
            return refuse_text(intake, "is UTF-16 or UTF-32, not UTF-8",
                               "iconv, as in iconv -f UTF-16 -t UTF-8");
        case LINE_CR_ENDS:
            return refuse_text(intake, "ends its lines with a CR alone, not LF or CRLF",
                               "tr '\\r' '\\n'");
        case LINE_NONE_LEFT:
            return STATUS_OK;
        }
    }
    return status;
}

/* Learns the topic's limits, and refuses a bad topic or partition even if no input ever comes. */
static enum status inspect_topic(struct intake *intake, struct libmq_store *store)
{
    struct libmq_partition_info *partition = NULL;
    struct libmq_error err;
    int rc = libmq_topic_describe(store, intake->feed.topic, &intake->topic, &err);
    if (rc == 0) {
        const size_t max_bytes = (size_t)intake->topic->options->max_message_bytes;
        intake->input.limit =
            intake->is_json ? entry_max_length(max_bytes) : max_bytes + intake->separator.size;
        if (intake->topic->options->when_full == LIBMQ_FULL_REJECT)
            intake->feed.patience_ms = 0;
    }
    if (rc == 0 && intake->partition != LIBMQ_ANY_PARTITION)
        rc = libmq_partition_describe(store, intake->feed.topic, intake->partition, &partition,
                                      &err);
    libmq_free(partition);
    return check(rc, &err);
}

static enum status read_terms(struct intake *intake, const struct arguments *arguments)
{
    struct libmq_record_options *terms = &intake->terms;
    int64_t priority = 0;
    for (int flag = FLAG_ROUTING_KEY; flag <= FLAG_PRIORITY; flag++)
        intake->has_terms |= flag_text(arguments, flag) != NULL;
    if (intake->has_terms && intake->is_json)
        return MISUSE("with --json, give the routing key, id, delay, time to live and priority as "
                      "headers, such as libmq.delay; see libmq-queues(7)");
    *terms = (struct libmq_record_options){.size = sizeof *terms,
                                           .routing_key = flag_text(arguments, FLAG_ROUTING_KEY),
                                           .id = flag_text(arguments, FLAG_ID)};
    if (terms->id && (!*terms->id || strlen(terms->id) > LIBMQ_MAX_JOB_TEXT))
        return MISUSE("--id takes 1 to %d bytes", LIBMQ_MAX_JOB_TEXT);
    enum status status =
        duration_parse("delay", flag_text(arguments, FLAG_DELAY), &terms->delay_ms);
    if (status == STATUS_OK)
        status = duration_parse("ttl", flag_text(arguments, FLAG_TTL), &terms->ttl_ms);
    if (status == STATUS_OK)
        status = flag_number(arguments, FLAG_PRIORITY, 0, LIBMQ_MAX_PRIORITY, &priority);
    terms->priority = (int32_t)priority;
    return status;
}

static enum status read_flags(struct intake *intake, const struct arguments *arguments)
{
    const char *separator = flag_text(arguments, FLAG_KEY_SEPARATOR);
    intake->separator = (struct libmq_bytes){separator, separator ? strlen(separator) : 0};
    intake->is_json = flag_text(arguments, FLAG_JSON) != NULL;
    intake->input.is_raw = flag_text(arguments, FLAG_RAW) != NULL;
    intake->repartitions = flag_text(arguments, FLAG_REPARTITION) != NULL;
    intake->feed.prints_acks = flag_text(arguments, FLAG_PRINT_ACKS) != NULL;
    if (separator && (*separator == '\0' || strchr(separator, '\n')))
        return MISUSE("--key-separator can't be empty or hold a newline");
    if (separator && intake->is_json)
        return MISUSE("--key-separator and --json both say how to read a line; give one");
    if (intake->input.is_raw && intake->is_json)
        return MISUSE("--raw and --json both say how to read a line; give one");
    if (intake->repartitions && (!intake->is_json || flag_text(arguments, FLAG_PARTITION)))
        return MISUSE("--repartition needs --json, and no --partition");

    int64_t timeout_s = DEFAULT_TIMEOUT_S;
    const enum status status = flag_number(arguments, FLAG_TIMEOUT, 0, INT32_MAX, &timeout_s);
    if (status != STATUS_OK)
        return status;
    intake->feed.patience_ms = timeout_s * 1000;
    return flag_partition(arguments, FLAG_PARTITION, &intake->partition);
}

static enum status produce(const struct arguments *arguments)
{
    struct intake intake = {.partition = LIBMQ_ANY_PARTITION, .feed.topic = arguments->operands[1]};
    struct libmq_store *store = NULL;

    enum status status = read_flags(&intake, arguments);
    if (status == STATUS_OK)
        status = read_terms(&intake, arguments);
    if (status == STATUS_OK)
        status = store_open(arguments->operands[0], LIBMQ_OPEN_EXISTING, &store);
    if (status == STATUS_OK)
        status = store_require_on_disk(store, intake.feed.topic);
    if (status == STATUS_OK)
        status = inspect_topic(&intake, store);
    if (status == STATUS_OK)
        status = feed_open(&intake.feed, store);
    if (status == STATUS_OK) {
        struct libmq_queue_info *queues = intake.terms.id ? duplicates_count(store) : NULL;
        stop_on_signals();
        status = send_input(&intake);
        tally_report(intake.keyless, "warning: no key separator, and so no key");
        status = feed_close(&intake.feed, status);
        store_await_delivery(store, intake.feed.topic);
        duplicates_report(store, intake.feed.topic, queues);
        libmq_free(queues);
    }
    lines_free(&intake.input);
    entry_free(&intake.entry);
    libmq_free(intake.topic);
    return store_close(store, status);
}

const struct command produce_command = {
    .name = "produce",
    .summary = "store each line of standard input as a record",
    .details =
        "Stores each line of standard input as one record, and exits 0 once all are\n"
        "acknowledged. Only line ends and a leading byte order mark are dropped.\n\n"
        "With --json a line is an object, in which only the value is required:\n"
        "  {\"key\": \"k\", \"value\": {\"base64\": \"/w==\"}, \"timestamp\": 1740839400000,\n"
        "   \"partition\": 0, \"headers\": [{\"name\": \"n\", \"value\": null}]}",
    .operands = {"STORE", "TOPIC"},
    .required_operands = 2,
    .flags =
        {
            [FLAG_PARTITION] = {"partition", "N",
                                .help = "store every record in partition N, whatever its key"},
            [FLAG_KEY_SEPARATOR] = {"key-separator", "TEXT",
                                    .help = "split each line at its first TEXT: key, then value"},
            [FLAG_PRINT_ACKS] = {"print-acks",
                                 .help = "print PARTITION OFFSET as each is acknowledged"},
            [FLAG_JSON] = {"json", .help = "read one object a line, as consume --json prints"},
            [FLAG_RAW] = {"raw", .help = "take bytes, not text: drop only each LF"},
            [FLAG_REPARTITION] = {"repartition", .help = "ignore the partition in each object"},
            [FLAG_TIMEOUT] = {"timeout", "SECONDS",
                              .help = "wait that long for room under a cap; 30 by default"},
            [FLAG_ROUTING_KEY] = {"routing-key", "TEXT",
                                  .help = "for queues: route by TEXT instead of the key"},
            [FLAG_ID] = {"id", "TEXT", .help = "for queues: the job's id; repeats are skipped"},
            [FLAG_DELAY] = {"delay", "TIME", .help = "for queues: hold each job back, as in 15m"},
            [FLAG_TTL] = {"ttl", "TIME", .help = "for queues: let each job expire after that long"},
            [FLAG_PRIORITY] = {"priority", "N", .help = "for queues: 0 to 9; higher goes first"},
        },
    .run = produce,
};
