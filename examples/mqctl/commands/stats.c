/* A figure that only the writer has is left out and said to be, since a zero would pass for one. */
#include "../arguments.h"
#include "../document.h"
#include "../exposition.h"
#include "../store.h"
#include "../table.h"

#include <string.h>

#define UNSEEN(gap)                                                                                \
    "These figures come from the store's files. Counts since the open, sync times," gap            \
    "memory in use, group members and the contents of memory topics are left out:" gap             \
    "only a running host has them."

enum {
    FLAG_PROMETHEUS
};

static enum status print_table(const struct libmq_metric *metrics, bool is_live)
{
    struct table table = {.headings = {"METRIC", "GROUP/QUEUE", "TOPIC", "PARTITION", "VALUE"}};
    for (const struct libmq_metric *each = metrics; each; each = each->next) {
        if (!each->known)
            continue;
        table_text(&table, each->name);
        table_optional(&table, *each->group ? each->group : each->queue);
        table_optional(&table, each->topic);
        table_number(&table, each->partition);
        table_number(&table, each->value);
    }
    const enum status status = table_finish(&table, STATUS_OK);
    if (status == STATUS_OK && !is_live)
        puts("\n" UNSEEN("\n"));
    return status;
}

static enum status print_exposition(const struct libmq_metric *metrics, bool is_live)
{
    if (!is_live)
        puts("# " UNSEEN("\n# "));
    return exposition_print(stdout, metrics);
}

/* clang-format off */
static json_t *describe_metric(const struct libmq_metric *metric)
{
    return json_pack("{s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:I}",
                     "name", metric->name,
                     "kind", metric->kind == LIBMQ_COUNTER ? "counter" : "gauge",
                     "help", metric->help,
                     "group", document_name(metric->group),
                     "queue", document_name(metric->queue),
                     "topic", document_name(metric->topic),
                     "partition", document_number(metric->partition),
                     "value", (json_int_t)metric->value);
}
/* clang-format on */

static enum status print_json(const char *store, const struct libmq_metric *metrics, bool is_live)
{
    json_t *known = json_array();
    for (const struct libmq_metric *each = metrics; each; each = each->next)
        if (each->known)
            known = document_append(known, describe_metric(each));
    return document_print("",
                          json_pack("{s:o, s:s?, s:o}", "store", document_path(store), "note",
                                    is_live ? NULL : UNSEEN(" "), "metrics", known),
                          "\n");
}

static enum status check_read_errors(const struct libmq_metric *metrics)
{
    for (const struct libmq_metric *each = metrics; each; each = each->next)
        if (strcmp(each->name, "store_read_errors") == 0 && each->value > 0)
            return FAIL("some partitions or queues could not be read, so their metrics are left "
                        "out; run mqctl verify");
    return STATUS_OK;
}

static enum status show_stats(const struct arguments *arguments)
{
    const char *path = arguments->operands[0];
    const bool as_json = flag_text(arguments, FLAG_LIST_JSON) != NULL;
    const bool as_exposition = flag_text(arguments, FLAG_PROMETHEUS) != NULL;
    if (as_json && as_exposition)
        return MISUSE("--json and --prometheus both say how to print; give one");

    struct libmq_store *store;
    struct libmq_metric *metrics = NULL;
    struct libmq_error err;
    int rc = store_try_open_live(path, &store, &err);
    if (rc == 0)
        rc = libmq_metrics(store, &metrics, &err);

    const bool is_live = store_is_sender(store);
    enum status status;
    if (rc != 0)
        status = as_json && rc != LIBMQ_ENOOWNER ? document_fail(path, &err) : check(rc, &err);
    else if (as_json)
        status = print_json(path, metrics, is_live);
    else
        status = as_exposition ? print_exposition(metrics, is_live) : print_table(metrics, is_live);
    if (status == STATUS_OK)
        status = check_read_errors(metrics);
    libmq_free(metrics);
    return store_close(store, status);
}

const struct command stats_command = {
    .name = "stats",
    .summary = "show sizes, offsets, lag and job counts",
    .details = "Shows sizes, offsets and lag by store, topic, partition and group, and each\n"
               "queue's jobs. While a program has the store open, it also shows that program's\n"
               "traffic, sync times, memory use and group members.",
    .operands = {"STORE"},
    .required_operands = 1,
    .lists = true,
    .flags = {[FLAG_PROMETHEUS] = {"prometheus",
                                   .help = "print Prometheus's text exposition format"}},
    .run = show_stats,
};
