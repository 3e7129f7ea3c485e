#include "exposition.h"

#include "escape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void print_name(FILE *out, const char *before, const struct libmq_metric *metric)
{
    fprintf(out, "%slibmq_%s%s", before, metric->name,
            metric->kind == LIBMQ_COUNTER ? "_total" : "");
}

static void print_heading(FILE *out, const struct libmq_metric *metric)
{
    print_name(out, "# HELP ", metric);
    fprintf(out, " %s\n", metric->help);
    print_name(out, "# TYPE ", metric);
    fprintf(out, " %s\n", metric->kind == LIBMQ_COUNTER ? "counter" : "gauge");
}

/* A value must be UTF-8, and two groups or queues must never share one. So it is the name as a
 * table shows it, which holds no newline, with the format's own escapes on top. */
static enum status print_text_label(FILE *out, const char *name, const char *text)
{
    char *shown = escape_copy(text, ESCAPE_REVERSIBLY);
    if (!shown)
        return FAIL("out of memory");
    fprintf(out, "%s=\"", name);
    for (const char *at = shown; *at; at++) {
        if (*at == '\\' || *at == '"')
            putc('\\', out);
        putc(*at, out);
    }
    putc('"', out);
    free(shown);
    return STATUS_OK;
}

static enum status print_labels(FILE *out, const struct libmq_metric *metric)
{
    putc('{', out);
    const char *owner = *metric->queue ? metric->queue : metric->group;
    const enum status status =
        *owner ? print_text_label(out, *metric->queue ? "queue" : "group", owner) : STATUS_OK;
    /* A topic's name has nothing to escape. */
    if (*metric->topic)
        fprintf(out, "%stopic=\"%s\"", *owner ? "," : "", metric->topic);
    if (metric->partition >= 0)
        fprintf(out, ",partition=\"%" PRId32 "\"", metric->partition);
    putc('}', out);
    return status;
}

enum status exposition_print(FILE *out, const struct libmq_metric *metrics)
{
    const char *headed = "";
    for (const struct libmq_metric *each = metrics; each; each = each->next) {
        if (!each->known)
            continue;
        if (strcmp(each->name, headed) != 0)
            print_heading(out, each);
        headed = each->name;
        print_name(out, "", each);
        if ((*each->group || *each->topic) && print_labels(out, each) != STATUS_OK)
            return STATUS_FAILED;
        fprintf(out, " %" PRId64 "\n", each->value);
    }
    return STATUS_OK;
}
