/* Prints records until the count, the end of the log, a signal or a failure. Damage is reported and
 * passed, but the progress keeps a group's commit before it. */
#include "../arguments.h"
#include "../bound.h"
#include "../document.h"
#include "../format.h"
#include "../holdup.h"
#include "../moment.h"
#include "../origin.h"
#include "../progress.h"
#include "../stop.h"
#include "../store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A signal handler may not call libmq_consumer_wakeup(), so an idle follower looks up this often.
 */
#define IDLE_SLICE_MS 100
/* A follower commits, and looks for transactions that hold it back, this often. */
#define TICK_MS 1000
/* In place of a partition's end, once that is reached: whatever comes is newer. */
#define FINISHED (-1)

enum {
    FLAG_GROUP,
    FLAG_PARTITION,
    FLAG_FROM,
    FLAG_SINCE,
    FLAG_COUNT,
    FLAG_FOLLOW,
    FLAG_FORMAT,
    FLAG_JSON,
    FLAG_SKIP_DAMAGED,
    FLAG_UNCOMMITTED
};

struct request {
    const char *topic;
    const char *group;
    const char *format;
    int32_t partition;
    struct origin origin;
    enum libmq_isolation isolation;
    int64_t count;
    bool is_json;
    bool follows;
    bool skips_damage;
};

struct reading {
    struct request request;
    struct libmq_store *store;
    struct libmq_store *sender; /* for a group, if another process has the store open for writing */
    struct libmq_partition_info *partitions; /* as they were at the start */
    struct libmq_consumer *consumer;
    struct progress *progress;
    struct bound *bounds;   /* by partition; NULL when following */
    size_t unfinished;      /* of those; the others' ends are FINISHED */
    struct holdup *holdups; /* by partition; NULL unless following committed records */
    int64_t printed;
    int64_t tick_due_ms;
    bool was_idle; /* the last poll found nothing at first */
    bool is_done;
    bool missed_records;
    bool has_advised;
    struct output output;
};

static enum status read_request(const struct arguments *arguments, struct request *request)
{
    const char *format = flag_text(arguments, FLAG_FORMAT);
    *request = (struct request){
        .topic = arguments->operands[1],
        .group = flag_text(arguments, FLAG_GROUP),
        .format = format ? format : "%s\n",
        .partition = LIBMQ_ALL_PARTITIONS,
        .isolation =
            flag_text(arguments, FLAG_UNCOMMITTED) ? LIBMQ_READ_UNCOMMITTED : LIBMQ_READ_COMMITTED,
        .count = INT64_MAX,
        .is_json = flag_text(arguments, FLAG_JSON) != NULL,
        .follows = flag_text(arguments, FLAG_FOLLOW) != NULL,
        .skips_damage = flag_text(arguments, FLAG_SKIP_DAMAGED) != NULL,
    };
    if (request->is_json && format)
        return MISUSE("--format and --json both say how to print; give one");
    if (request->skips_damage && !request->group)
        return MISUSE("--skip-damaged moves a group's commits, so it needs --group");
    enum status status = format_check(request->format);
    if (status == STATUS_OK)
        status = flag_partition(arguments, FLAG_PARTITION, &request->partition);
    if (status == STATUS_OK)
        status = flag_number(arguments, FLAG_COUNT, 0, INT64_MAX, &request->count);
    if (status == STATUS_OK)
        status = origin_parse(flag_text(arguments, FLAG_FROM), flag_text(arguments, FLAG_SINCE),
                              &request->origin);
    return status;
}

/* An offset that has gone is a loss like any other, however long ago it went. */
static int seek_origin(struct reading *reading, const struct libmq_partition_info *partition,
                       struct libmq_error *err)
{
    const struct request *request = &reading->request;
    if (request->origin.kind == ORIGIN_TIME)
        return libmq_seek_time(reading->consumer, request->topic, partition->partition,
                               request->origin.value, err);
    int64_t offset;
    int rc = origin_find(&request->origin, reading->store, request->topic, partition,
                         request->isolation, &offset, err);
    if (rc != 0 || offset == LIBMQ_OFFSET_NONE)
        return rc;
    rc = libmq_seek(reading->consumer, request->topic, partition->partition, offset, err);
    if (rc != LIBMQ_ERANGE || offset >= err->first_offset)
        return rc;
    report("%s-%" PRId32 ": offsets %" PRId64 "-%" PRId64 ", %" PRId64
           " in all, were deleted before they were read",
           request->topic, partition->partition, offset, err->first_offset - 1,
           err->first_offset - offset);
    reading->missed_records = true;
    return libmq_seek(reading->consumer, request->topic, partition->partition, LIBMQ_OFFSET_START,
                      err);
}

static enum status take_partitions(struct reading *reading)
{
    const struct libmq_partition_info *partitions = reading->partitions;
    const struct request *request = &reading->request;
    size_t sound = 0;
    for (const struct libmq_partition_info *each = partitions; each; each = each->next) {
        if (partition_is_lost(each))
            report("cannot read %s", each->problem);
        reading->missed_records |= partition_is_lost(each);
        sound += !partition_is_lost(each);
    }
    if (sound == 0)
        return STATUS_FAILED;

    /* Only a subscription takes in new partitions, and a group's progress has no room for any. */
    const bool subscribes = request->follows && !request->group && !reading->missed_records &&
                            request->partition == LIBMQ_ALL_PARTITIONS;
    struct libmq_error err;
    int rc = subscribes ? libmq_subscribe(reading->consumer, request->topic, &err) : 0;
    for (const struct libmq_partition_info *each = partitions; each && rc == 0; each = each->next) {
        if (partition_is_lost(each))
            continue;
        if (!subscribes)
            rc = libmq_assign(reading->consumer, request->topic, each->partition, &err);
        if (rc == 0)
            rc = seek_origin(reading, each, &err);
        if (reading->bounds)
            reading->bounds[each->partition] = bound_start(each, request->isolation, 0);
    }
    return check(rc, &err);
}

/* One look at the partitions gives both start and end, so -N means N even beside a writer. */
static enum status open_consumer(struct reading *reading)
{
    const struct request *request = &reading->request;
    const struct libmq_consumer_options options = {
        .size = sizeof options, .group = request->group, .isolation = request->isolation};
    struct libmq_error err;
    int rc = libmq_consumer_open(reading->store, &options, &reading->consumer, &err);
    if (rc == 0)
        rc = libmq_partition_describe(reading->store, request->topic, request->partition,
                                      &reading->partitions, &err);
    return rc == 0 ? take_partitions(reading) : check(rc, &err);
}

/* Pages that are never touched cost nothing, so each array has room for any partition. */
static bool allocate(struct reading *reading)
{
    if (!reading->request.follows)
        return (reading->bounds = calloc(LIBMQ_MAX_PARTITIONS, sizeof *reading->bounds));
    return reading->request.isolation == LIBMQ_READ_UNCOMMITTED ||
           (reading->holdups = calloc(LIBMQ_MAX_PARTITIONS, sizeof *reading->holdups));
}

static enum status begin(struct reading *reading)
{
    if (!allocate(reading))
        return FAIL("out of memory");
    enum status status = open_consumer(reading);
    if (status != STATUS_OK)
        return status;

    struct libmq_position *positions;
    struct libmq_error err;
    status = check(libmq_consumer_positions(reading->consumer, &positions, &err), &err);
    for (const struct libmq_position *each = positions; each && reading->bounds;
         each = each->next) {
        struct bound *bound = &reading->bounds[each->partition];
        bound->unseen -= each->offset;
        if (each->offset < bound->end)
            reading->unfinished++;
        else
            bound->end = FINISHED;
    }
    if (status == STATUS_OK && reading->request.group)
        status = progress_open(
            (struct committer){reading->consumer, reading->sender, reading->request.group},
            positions, reading->request.origin.kind != ORIGIN_DEFAULT, &reading->output,
            &reading->progress);
    libmq_free(positions);
    return status;
}

static bool is_past_end(const struct reading *reading, int32_t partition, int64_t offset)
{
    return reading->bounds && offset >= reading->bounds[partition].end;
}

/* Notes that the partition has been read up to `offset`. */
static enum status reach(struct reading *reading, int32_t partition, int64_t offset)
{
    if (!is_past_end(reading, partition, offset) || reading->bounds[partition].end == FINISHED)
        return STATUS_OK;
    struct bound *bound = &reading->bounds[partition];
    const enum status status = bound_extend(bound, reading->store, reading->request.topic,
                                            partition, reading->request.isolation);
    if (offset >= bound->end) {
        bound->end = FINISHED;
        reading->unfinished--;
    }
    return status;
}

/* Passes over what a writer has added since the start, and sees whether anything older is left. */
static enum status pass_newer(struct reading *reading, const struct libmq_message *message)
{
    progress_advance(reading->progress, message->partition, message->offset);
    progress_hold(reading->progress, message->partition);
    reading->is_done = reading->unfinished == 0;
    struct libmq_error err;
    return check(libmq_seek(reading->consumer, reading->request.topic, message->partition,
                            LIBMQ_OFFSET_END, &err),
                 &err);
}

static void report_damage(struct reading *reading, const struct libmq_error *damage)
{
    /* So that, on a terminal, the message stands where the records are missing. */
    output_flush(&reading->output);
    /* After its semicolon the message advises a program, and would do so for each stretch. */
    report("%.*s", (int)strcspn(damage->message, ";"), damage->message);
    if (reading->has_advised)
        return;
    reading->has_advised = true;
    report("restore the file, or run mqctl repair to keep what is intact and give up the rest");
    if (reading->request.group && !reading->request.skips_damage)
        report("the group's commit stays before the damage, so what follows will be printed again; "
               "--skip-damaged accepts the loss");
}

static enum status pass_damage(struct reading *reading, const struct libmq_error *damage)
{
    const struct request *request = &reading->request;
    report_damage(reading, damage);
    reading->missed_records = true;
    if (reach(reading, damage->partition, damage->end_offset) != STATUS_OK)
        return STATUS_FAILED;
    if (request->skips_damage)
        progress_advance(reading->progress, damage->partition, damage->end_offset);
    else if (request->group)
        progress_hold(reading->progress, damage->partition);
    struct libmq_error err;
    return check(
        libmq_seek(reading->consumer, request->topic, damage->partition, damage->end_offset, &err),
        &err);
}

/* These are gone for good, and the consumer is past them already, so a group moves on too. */
static enum status pass_loss(struct reading *reading, const struct libmq_error *loss)
{
    if (reach(reading, loss->partition, loss->first_offset) != STATUS_OK)
        return STATUS_FAILED;
    /* They came after the start, and would not have been printed. */
    if (is_past_end(reading, loss->partition, loss->first_offset)) {
        progress_hold(reading->progress, loss->partition);
        return STATUS_OK;
    }
    output_flush(&reading->output);
    report("%s", loss->message);
    reading->missed_records = true;
    progress_advance(reading->progress, loss->partition, loss->end_offset);
    return reach(reading, loss->partition, loss->end_offset);
}

static enum status take_message(struct reading *reading, const struct libmq_message *message)
{
    if (is_past_end(reading, message->partition, message->offset)) {
        if (reach(reading, message->partition, message->offset) != STATUS_OK)
            return STATUS_FAILED;
        if (is_past_end(reading, message->partition, message->offset))
            return pass_newer(reading, message);
    }
    if (!reading->request.is_json)
        format_message(&reading->output, reading->request.format, message);
    else if (document_print_message(&reading->output, message) != STATUS_OK)
        return STATUS_FAILED;
    progress_advance(reading->progress, message->partition, message->offset + 1);
    reading->printed++;
    if (!reading->bounds)
        return STATUS_OK;
    struct bound *bound = &reading->bounds[message->partition];
    bound->unseen--;
    return message->offset + 1 < bound->end ? STATUS_OK
                                            : reach(reading, message->partition, bound->end);
}

static enum status take_next(struct reading *reading)
{
    const struct libmq_message *message;
    struct libmq_error err;
    int rc = libmq_poll(reading->consumer, 0, &message, &err);
    reading->was_idle = rc == LIBMQ_ETIMEDOUT;
    if (rc == LIBMQ_ETIMEDOUT && reading->request.follows) {
        output_flush(&reading->output);
        output_probe(&reading->output);
        rc = libmq_poll(reading->consumer, IDLE_SLICE_MS, &message, &err);
    }
    if (rc == 0)
        return take_message(reading, message);
    if (rc == LIBMQ_ECORRUPT && err.end_offset > err.first_offset)
        return pass_damage(reading, &err);
    if (rc == LIBMQ_ELOST)
        return pass_loss(reading, &err);
    if (rc != LIBMQ_ETIMEDOUT)
        return check(rc, &err);
    reading->is_done = !reading->request.follows;
    return STATUS_OK;
}

/* Compaction may leave no record at the end, so the consumer can be further than its last message.
 * After a failure it may also be past one that was not printed. */
static enum status commit(struct reading *reading, enum status status)
{
    struct libmq_position *positions = NULL;
    struct libmq_error err;
    if (status == STATUS_OK && reading->progress)
        status = check(libmq_consumer_positions(reading->consumer, &positions, &err), &err);
    for (const struct libmq_position *each = positions; each; each = each->next)
        progress_advance(reading->progress, each->partition, each->offset);
    libmq_free(positions);
    return first_failure(status, progress_commit(reading->progress));
}

static enum status tick_if_due(struct reading *reading)
{
    const struct request *request = &reading->request;
    if (clock_ms(CLOCK_MONOTONIC_COARSE) < reading->tick_due_ms)
        return STATUS_OK;
    enum status status = commit(reading, STATUS_OK);
    if (status == STATUS_OK && reading->holdups)
        status = holdup_watch(reading->holdups, reading->store, request->topic, request->partition);
    /* The interval starts after the commit, which may have waited long for a slow reader. */
    reading->tick_due_ms = clock_ms(CLOCK_MONOTONIC_COARSE) + TICK_MS;
    return status;
}

static enum status print_records(struct reading *reading)
{
    const struct request *request = &reading->request;
    reading->tick_due_ms = clock_ms(CLOCK_MONOTONIC_COARSE) + TICK_MS;
    enum status status = STATUS_OK;
    while (status == STATUS_OK && !reading->is_done && reading->printed < request->count &&
           reading->output.error == 0) {
        if (stop_requested())
            return request->follows ? STATUS_OK : FAIL("stopped by a signal, before the end");
        status = take_next(reading);
        /* Reading the clock for each record is slow, so only a group does it. */
        if (status == STATUS_OK && request->follows && (request->group || reading->was_idle))
            status = tick_if_due(reading);
    }
    return status;
}

static enum status conclude(struct reading *reading, enum status status)
{
    output_flush(&reading->output);
    status = commit(reading, status);
    if (reading->is_done && reading->request.isolation == LIBMQ_READ_COMMITTED)
        for (struct libmq_partition_info *each = reading->partitions; each; each = each->next)
            holdup_report(reading->request.topic, each);
    if (reading->output.error != EPIPE)
        status = first_failure(status, output_status(&reading->output));
    else if (reading->request.group)
        status = FAIL("the reader of standard output left before the end, so what was printed "
                      "since the last commit is not committed; use --count to take only a few "
                      "records");
    else
        status = STATUS_FAILED; /* quietly, as is usual before head(1) */
    return first_failure(status, reading->missed_records ? STATUS_FAILED : STATUS_OK);
}

static enum status open_store(struct reading *reading, const char *path)
{
    const char *group = reading->request.group;
    enum status status =
        store_open(path, group ? LIBMQ_OPEN_EXISTING : LIBMQ_OPEN_READ_ONLY, &reading->store);
    if (status == STATUS_OK && group)
        status = committer_check_role(reading->store);
    if (status != STATUS_OK || !store_is_sender(reading->store))
        return status;
    reading->sender = reading->store;
    reading->store = NULL;
    status = committer_check(&(struct committer){.sender = reading->sender, .group = group});
    return status == STATUS_OK ? store_open(path, LIBMQ_OPEN_READ_ONLY, &reading->store) : status;
}

static enum status consume(const struct arguments *arguments)
{
    struct reading reading = {0};
    int group_lock = -1;
    enum status status = read_request(arguments, &reading.request);
    stop_on_signals();
    if (status == STATUS_OK && reading.request.group)
        status = output_track_reader(&reading.output);
    if (status == STATUS_OK && reading.request.group)
        status = committer_reserve(arguments->operands[0], reading.request.group,
                                   reading.request.topic, reading.request.partition, &group_lock);
    if (status == STATUS_OK)
        status = open_store(&reading, arguments->operands[0]);
    if (status == STATUS_OK)
        status = store_require_on_disk(reading.store, reading.request.topic);
    if (status == STATUS_OK)
        status = begin(&reading);
    if (status == STATUS_OK)
        status = conclude(&reading, print_records(&reading));
    progress_close(reading.progress);
    libmq_consumer_close(reading.consumer, NULL);
    libmq_free(reading.partitions);
    free(reading.bounds);
    free(reading.holdups);
    status = store_close(reading.sender, store_close(reading.store, status));
    if (group_lock >= 0)
        close(group_lock);
    return status;
}

const struct command consume_command = {
    .name = "consume",
    .summary = "print a topic's records",
    .details = "Prints values, one a line, up to the end of the log.\n\n"
               "WHERE  earliest, latest, an offset, or -N for the last N; in each partition\n"
               "TIME   2025-03-01T14:30:00Z (local without a zone), 15m (ago), or epoch ms\n"
               "TEXT   %t topic, %p partition, %o offset, %k key, %s value, %T timestamp,\n"
               "       %h headers, %% \\n \\t \\r \\\\; no newline is added",
    .operands = {"STORE", "TOPIC"},
    .required_operands = 2,
    .flags =
        {
            [FLAG_GROUP] = {"group", "GROUP",
                            .help = "resume as this group, and commit what is printed"},
            [FLAG_PARTITION] = {"partition", "N", .help = "read only that partition"},
            [FLAG_FROM] = {"from", "WHERE", .help = "start there"},
            [FLAG_SINCE] = {"since", "TIME", .help = "start at the first record at or after TIME"},
            [FLAG_COUNT] = {"count", "N", .help = "stop after N records in all"},
            [FLAG_FOLLOW] = {"follow", .help = "wait for new records, until SIGINT or SIGTERM"},
            [FLAG_FORMAT] = {"format", "TEXT", .help = "how to print a record; %s\\n by default"},
            [FLAG_JSON] = {"json", .help = "print each whole record as a line of JSON"},
            [FLAG_SKIP_DAMAGED] = {"skip-damaged",
                                   .help = "let the group commit past damaged records"},
            [FLAG_UNCOMMITTED] = {"uncommitted", .help = "print open and aborted transactions too"},
        },
    .run = consume,
};
