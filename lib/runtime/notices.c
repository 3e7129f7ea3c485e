/* What a store tells its host outside of errors: notices for the log function, and findings. */
#include "runtime/private.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* If the log function can't keep up, notices are dropped, so that memory stays bounded. */
#define MAX_NOTICES 1024
#define MAX_MESSAGE 1024

struct notice {
    struct lmq_link link;
    enum libmq_log_level level;
    char message[];
};

void lmq_notices_drop(struct lmq_runtime *runtime)
{
    for (struct notice *notice; (notice = LMQ_LIST_POP(&runtime->notices, struct notice, link));)
        free(notice);
    runtime->notice_count = 0;
}

void lmq_notice(struct lmq_runtime *runtime, enum libmq_log_level level, const char *format, ...)
{
    if (!runtime->options.log || (runtime->is_open && runtime->notice_count >= MAX_NOTICES))
        return;
    char message[MAX_MESSAGE];
    va_list ap;
    va_start(ap, format);
    vsnprintf(message, sizeof message, format, ap);
    va_end(ap);

    const size_t size = strlen(message) + 1;
    struct notice *notice = malloc(sizeof *notice + size);
    if (!notice)
        return;
    notice->level = level;
    memcpy(notice->message, message, size);
    lmq_list_push(&runtime->notices, &notice->link);
    runtime->notice_count++;
    if (runtime->is_open)
        lmq_task_post(runtime, &runtime->delivery);
}

void lmq_notices_deliver(struct lmq_runtime *runtime)
{
    for (struct notice *notice; (notice = LMQ_LIST_POP(&runtime->notices, struct notice, link));) {
        runtime->notice_count--;
        lmq_unlock(runtime);
        LMQ_UNCANCELLED(
            runtime->options.log(runtime->options.log_context, notice->level, notice->message));
        free(notice);
        lmq_lock(runtime);
    }
}

LMQ_MAY_UNLOCK static void run_delivery(struct lmq_task *task)
{
    lmq_notices_deliver(LMQ_OWNER(task, struct lmq_runtime, delivery));
}

void lmq_runtime_end_opening(struct lmq_runtime *runtime, bool drops_notices)
{
    if (drops_notices)
        lmq_notices_drop(runtime);
    lmq_notices_deliver(runtime);
    runtime->delivery.run = run_delivery;
    runtime->is_open = true;
}

const struct lmq_chain *lmq_runtime_findings(const struct lmq_runtime *runtime)
{
    return &runtime->findings;
}

struct libmq_finding lmq_finding(enum libmq_finding_kind kind, const char *topic, int32_t partition)
{
    return (struct libmq_finding){
        .kind = kind,
        .topic = topic,
        .partition = partition,
        .first_offset = LIBMQ_OFFSET_NONE,
        .end_offset = LIBMQ_OFFSET_NONE,
        .file = "",
        .position = -1,
        .damage = kind == LIBMQ_FOUND_LOST_RECORDS || kind == LIBMQ_FOUND_BAD_METADATA ||
                  kind == LIBMQ_FOUND_UNAVAILABLE || kind == LIBMQ_FOUND_STRAY,
    };
}

void lmq_findings_add(struct lmq_chain *chain, const struct libmq_finding *finding)
{
    struct libmq_finding *copy = lmq_chain_add(chain, sizeof *copy,
                                               strlen(finding->topic) + strlen(finding->message) +
                                                   strlen(finding->file) + 3);
    if (!copy)
        return;
    *copy = *finding;
    copy->next = NULL;
    copy->topic = lmq_chain_text(chain, finding->topic);
    copy->message = lmq_chain_text(chain, finding->message);
    copy->file = lmq_chain_text(chain, finding->file);
}

static enum libmq_log_level level_of(enum libmq_finding_kind kind)
{
    if (kind == LIBMQ_FOUND_UNCLEAN_STOP || kind == LIBMQ_FOUND_UNFINISHED_CHANGE)
        return LIBMQ_LOG_INFO;
    if (kind == LIBMQ_FOUND_LOST_RECORDS || kind == LIBMQ_FOUND_UNAVAILABLE)
        return LIBMQ_LOG_ERROR;
    return LIBMQ_LOG_WARNING;
}

void lmq_report(struct lmq_runtime *runtime, struct libmq_finding finding, const char *format, ...)
{
    char message[MAX_MESSAGE];
    va_list ap;
    va_start(ap, format);
    vsnprintf(message, sizeof message, format, ap);
    va_end(ap);
    finding.message = message;

    lmq_lock(runtime);
    if (!runtime->is_open)
        lmq_findings_add(&runtime->findings, &finding);
    lmq_notice(runtime, level_of(finding.kind), "%s", message);
    lmq_unlock(runtime);
}
