#include "log/report.h"

#include "log/engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* A callback that can't keep up loses notices, rather than the store its memory. */
#define MAX_NOTICES 1024
#define MAX_MESSAGE 1024

struct notice {
    struct lmq_link link;
    enum libmq_log_level level;
    char message[];
};

static void run_delivery(struct lmq_job *job)
{
    lmq_notices_deliver(LMQ_OWNER(job, struct lmq_engine, reports.delivery));
}

void lmq_reports_init(struct lmq_reports *reports, libmq_log_fn *log, void *log_context)
{
    *reports =
        (struct lmq_reports){.log = log, .log_context = log_context, .delivery.run = run_delivery};
}

void lmq_notices_drop(struct lmq_reports *reports)
{
    for (struct notice *notice; (notice = LMQ_LIST_POP(&reports->notices, struct notice, link));)
        free(notice);
    reports->notice_count = 0;
}

void lmq_reports_free(struct lmq_reports *reports)
{
    lmq_notices_drop(reports);
    libmq_free(reports->findings.first);
}

void lmq_notice(struct lmq_engine *engine, enum libmq_log_level level, const char *format, ...)
{
    struct lmq_reports *reports = &engine->reports;
    if (!reports->log || (reports->opened && reports->notice_count >= MAX_NOTICES))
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
    lmq_list_push(&reports->notices, &notice->link);
    reports->notice_count++;
    if (reports->opened)
        lmq_engine_post(engine, &reports->delivery);
}

void lmq_notices_deliver(struct lmq_engine *engine)
{
    struct lmq_reports *reports = &engine->reports;
    for (struct notice *notice; (notice = LMQ_LIST_POP(&reports->notices, struct notice, link));) {
        reports->notice_count--;
        lmq_unlock(engine);
        LMQ_UNCANCELLED(reports->log(reports->log_context, notice->level, notice->message));
        free(notice);
        lmq_lock(engine);
    }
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

void lmq_report(struct lmq_engine *engine, struct libmq_finding finding, const char *format, ...)
{
    char message[MAX_MESSAGE];
    va_list ap;
    va_start(ap, format);
    vsnprintf(message, sizeof message, format, ap);
    va_end(ap);
    finding.message = message;

    lmq_lock(engine);
    if (!engine->reports.opened)
        lmq_findings_add(&engine->reports.findings, &finding);
    lmq_notice(engine, level_of(finding.kind), "%s", message);
    lmq_unlock(engine);
}
