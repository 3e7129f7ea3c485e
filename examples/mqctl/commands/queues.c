#include "../document.h"
#include "../jobs.h"
#include "../store.h"
#include "../table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_PEEKED 10
/* The library shows a time limit that is lifted as 100 years. */
#define LIFTED_MS INT64_C(3155760000000)

enum {
    FLAG_PEEK,
    FLAG_PAUSE,
    FLAG_RESUME,
    FLAG_PURGE,
    FLAG_REDRIVE,
    FLAG_DISCARD, /* up to here, at most one may be given */
    FLAG_COUNT,
    FLAG_ID,
    FLAG_PARTITION,
    FLAG_OFFSET
};

static enum status list(struct libmq_store *store)
{
    struct table table = {.headings = {"QUEUE", "TOPIC", "READY", "LEASED", "DELAYED", "DEAD",
                                       "COMPLETED", "DEAD-LETTERED", "STATE"}};
    struct libmq_queue_info *queues;
    struct libmq_error err;
    const enum status status = check(libmq_queue_list(store, &queues, &err), &err);
    for (const struct libmq_queue_info *each = queues; each; each = each->next) {
        table_text(&table, each->name);
        table_text(&table, each->topic);
        table_number(&table, each->ready);
        table_number(&table, each->leased);
        table_number(&table, each->delayed);
        table_number(&table, each->dead);
        table_number(&table, each->completed);
        table_number(&table, each->dead_lettered);
        table_text(&table, each->paused ? "paused" : "active");
    }
    libmq_free(queues);
    return table_finish(&table, status);
}

static void add_text(struct table *table, const char *name, const char *text)
{
    table_text(table, name);
    table_optional(table, text);
}

static void add_switch(struct table *table, const char *name, bool is_on)
{
    table_text(table, name);
    table_boolean(table, is_on);
}

static void add_details(struct table *table, const struct libmq_queue_info *queue)
{
    const struct libmq_queue_options *options = queue->options;
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
        {"attempts", options->max_attempts},
        {"lease-ms", options->lease_ms < LIFTED_MS ? options->lease_ms : LIBMQ_UNLIMITED},
        {"backoff-ms", options->backoff_ms},
        {"max-backoff-ms", options->max_backoff_ms},
        {"dedupe-ms", options->dedupe_ms},
        {"dedupe-count", options->dedupe_count},
        {"ready", queue->ready},
        {"oldest-ready-ms", queue->oldest_ready_ms},
        {"leased", queue->leased},
        {"long-held", queue->long_held},
        {"delayed", queue->delayed},
        {"dead", queue->dead},
        {"completed", queue->completed},
        {"dead-lettered", queue->dead_lettered},
        {"cancelled", queue->cancelled},
        {"expired", queue->expired},
        {"duplicates", queue->duplicates},
        {"lost", queue->lost},
        {"unmatched", queue->unmatched},
    };
    add_text(table, "topic", queue->topic);
    add_text(table, "state", queue->paused ? "paused" : "active");
    table_list(table, "bind", options->bindings, options->binding_count);
    add_switch(table, "catch-all", options->catch_all);
    add_switch(table, "ordered", options->ordered);
    add_switch(table, "unique-ids", options->unique_ids);
    add_text(table, "dead-letters", options->dead_letter_topic);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        table_text(table, numbers[i].name);
        if (numbers[i].value == LIBMQ_UNLIMITED)
            table_text(table, "unlimited");
        else
            table_number(table, numbers[i].value);
    }
}

static enum status describe(struct libmq_store *store, const char *name)
{
    struct table table = {.headings = {"NAME", "VALUE"}, .is_one_object = true};
    struct libmq_queue_info *queue;
    struct libmq_error err;
    const enum status status = check(libmq_queue_describe(store, name, &queue, &err), &err);
    if (queue)
        add_details(&table, queue);
    libmq_free(queue);
    return table_finish(&table, status);
}

static enum status mention_dead_letters(struct libmq_store *store, const char *name,
                                        const char *advice)
{
    struct libmq_queue_info *queue;
    struct libmq_error err;
    const enum status status = check(libmq_queue_describe(store, name, &queue, &err), &err);
    if (queue && *queue->options->dead_letter_topic)
        report("this queue moves its dead jobs to the dead-letter topic \"%s\" (%" PRId64
               " so far), and %s",
               queue->options->dead_letter_topic, queue->dead_lettered, advice);
    libmq_free(queue);
    return status;
}

static enum status peek(struct libmq_store *store, const char *queue, enum libmq_job_state state,
                        int64_t limit)
{
    struct libmq_job *jobs;
    struct libmq_error err;
    enum status status =
        check(libmq_queue_peek(store, queue, state, (size_t)limit, &jobs, &err), &err);
    if (status == STATUS_OK && state == LIBMQ_JOB_DEAD)
        status = mention_dead_letters(store, queue,
                                      "--peek does not show those; read them with mqctl consume");
    for (const struct libmq_job *each = jobs; status == STATUS_OK && each; each = each->next)
        status = document_print("", job_describe(each, document_record(each->message)), "\n");
    libmq_free(jobs);
    return status;
}

static enum status control(struct libmq_store *store, const char *queue, int flag)
{
    static const enum libmq_queue_action actions[] = {[FLAG_PAUSE] = LIBMQ_QUEUE_PAUSE,
                                                      [FLAG_RESUME] = LIBMQ_QUEUE_RESUME,
                                                      [FLAG_PURGE] = LIBMQ_QUEUE_PURGE};
    struct libmq_error err;
    int64_t count;
    const int rc = libmq_queue_control(store, queue, actions[flag], &count, &err);
    return flag == FLAG_PURGE ? job_count_report("Purged", count, "job", rc, &err)
                              : check(rc, &err);
}

/* An id that matches nothing fails the command, but not the other ids. */
static enum status deal_with_chosen(struct libmq_store *store, const struct arguments *arguments,
                                    struct libmq_job_filter filter, bool redrives)
{
    const char **ids = NULL;
    size_t id_count = 0;
    int64_t total = 0;
    enum status status = flag_texts(arguments, FLAG_ID, &ids, &id_count);
    int rc = status == STATUS_OK ? 0 : LIBMQ_ENOMEM;
    filter.state = LIBMQ_JOB_DEAD;
    for (size_t i = 0; (rc == 0 || rc == LIBMQ_ENOTFOUND) && (i == 0 || i < id_count); i++) {
        struct libmq_error err;
        int64_t count;
        filter.id = ids ? ids[i] : NULL;
        rc = libmq_job_control(store, arguments->operands[1], &filter,
                               redrives ? LIBMQ_JOB_RETRY : LIBMQ_JOB_CANCEL, &count, &err);
        total += count;
        status = first_failure(status, check(rc, &err));
    }
    free(ids);
    if (total > 0)
        job_count_report(redrives ? "Redrove" : "Discarded", total, "dead job", 0, NULL);
    return status;
}

static enum status deal_with_dead(struct libmq_store *store, const struct arguments *arguments,
                                  const struct libmq_job_filter *filter, bool redrives)
{
    struct libmq_error err;
    int64_t count;
    if (filter->id || filter->by_offset)
        return deal_with_chosen(store, arguments, *filter, redrives);
    const int rc = (redrives ? libmq_queue_redrive
                             : libmq_queue_discard)(store, arguments->operands[1], &count, &err);
    const enum status status =
        job_count_report(redrives ? "Redrove" : "Discarded", count, "dead job", rc, &err);
    return status != STATUS_OK || redrives
               ? status
               : mention_dead_letters(
                     store, arguments->operands[1],
                     "--discard leaves those unless --id or --offset chooses them");
}

static enum status read_state(const char *text, enum libmq_job_state *state)
{
    return job_state_parse(text, state)
               ? STATUS_OK
               : MISUSE("--peek takes ready, leased, delayed or dead, not \"%s\"", text);
}

/* Gives the flag that says what to do, or -1 if there is none. */
static enum status read_action(const struct arguments *arguments, int *action)
{
    *action = -1;
    for (int flag = FLAG_PEEK; flag <= FLAG_DISCARD; flag++) {
        if (flag_text(arguments, flag) && *action >= 0)
            return MISUSE(
                "give one of --peek, --pause, --resume, --purge, --redrive and --discard");
        *action = flag_text(arguments, flag) ? flag : *action;
    }
    if (flag_text(arguments, FLAG_COUNT) && *action != FLAG_PEEK)
        return MISUSE("--count goes with --peek");
    if ((flag_text(arguments, FLAG_ID) || flag_text(arguments, FLAG_OFFSET)) &&
        *action < FLAG_REDRIVE)
        return MISUSE(
            "--id and --offset go with --redrive or --discard; for other jobs, use mqctl job");
    return *action >= 0 && !arguments->operands[1]
               ? MISUSE("QUEUE is missing; see mqctl queues --help")
               : STATUS_OK;
}

static enum status queues(const struct arguments *arguments)
{
    const char *queue = arguments->operands[1];
    struct libmq_store *store = NULL;
    struct libmq_job_filter filter;
    enum libmq_job_state state;
    int64_t limit = DEFAULT_PEEKED;
    int action;
    enum status status = read_action(arguments, &action);
    if (status == STATUS_OK)
        status = read_state(flag_text(arguments, FLAG_PEEK), &state);
    if (status == STATUS_OK)
        status = flag_number(arguments, FLAG_COUNT, 1, INT32_MAX, &limit);
    if (status == STATUS_OK)
        status = job_filter_read(arguments, flag_text(arguments, FLAG_ID), FLAG_PARTITION, &filter);
    if (status == STATUS_OK)
        status = action > FLAG_PEEK
                     ? store_open(arguments->operands[0], LIBMQ_OPEN_EXISTING, &store)
                     : store_open_live(arguments->operands[0], &store);
    if (status == STATUS_OK)
        status = action >= FLAG_REDRIVE
                     ? deal_with_dead(store, arguments, &filter, action == FLAG_REDRIVE)
                 : action > FLAG_PEEK  ? control(store, queue, action)
                 : action == FLAG_PEEK ? peek(store, queue, state, limit)
                 : queue               ? describe(store, queue)
                                       : list(store);
    return store_close(store, status);
}

const struct command queues_command = {
    .name = "queues",
    .summary = "show, pause or purge work queues, or retry dead jobs",
    .details = "Lists the queues with their counts, or shows one in full. --id and --offset\n"
               "choose the dead jobs for --redrive and --discard, also among those in the\n"
               "dead-letter topic.",
    .operands = {"STORE", "QUEUE"},
    .required_operands = 1,
    .lists = true,
    .flags =
        {
            [FLAG_PEEK] = {"peek", "STATE",
                           .help = "print ready, leased, delayed or dead jobs, as JSON"},
            [FLAG_PAUSE] = {"pause", .help = "hand out no jobs until --resume", .changes = true},
            [FLAG_RESUME] = {"resume", .help = "end a pause", .changes = true},
            [FLAG_PURGE] = {"purge", .help = "delete the ready and delayed jobs", .changes = true},
            [FLAG_REDRIVE] = {"redrive", .help = "retry the dead jobs, and dead-lettered ones too",
                              .changes = true},
            [FLAG_DISCARD] = {"discard", .help = "delete the dead jobs that the queue holds",
                              .changes = true},
            [FLAG_COUNT] = {"count", "N", .help = "how many jobs --peek prints; 10 by default"},
            [FLAG_ID] = {"id", "TEXT", .help = "choose the jobs with this id; may be repeated",
                         .repeats = true},
            [FLAG_PARTITION] = JOB_PARTITION_FLAG,
            [FLAG_OFFSET] = JOB_OFFSET_FLAG,
        },
    .run = queues,
};
