/* What a store tells its host outside of errors: notices for the log callback, and the findings
 * of recovery. */
#ifndef LMQ_LOG_REPORT_H
#define LMQ_LOG_REPORT_H

#include "base/error.h"
#include "base/public.h"
#include "log/job.h"

struct lmq_engine;

struct lmq_reports {
    libmq_log_fn *log;
    void *log_context;
    struct lmq_list notices; /* waiting to be delivered outside the lock */
    size_t notice_count;
    struct lmq_job delivery;
    struct lmq_chain findings;
    bool opened; /* findings are complete, and the I/O thread delivers notices */
};

void lmq_reports_init(struct lmq_reports *reports, libmq_log_fn *log, void *log_context);
void lmq_reports_free(struct lmq_reports *reports);

LMQ_PRINTF(3, 4)
void lmq_notice(struct lmq_engine *engine, enum libmq_log_level level, const char *format, ...);

/* Calls the log callback for each notice, releasing the lock meanwhile. */
void lmq_notices_deliver(struct lmq_engine *engine);
void lmq_notices_drop(struct lmq_reports *reports);

/* A finding with no offsets. */
struct libmq_finding lmq_finding(enum libmq_finding_kind kind, const char *topic,
                                 int32_t partition);

/* Keeps a finding and makes a notice of it. Called without the lock. */
LMQ_PRINTF(3, 4)
void lmq_report(struct lmq_engine *engine, struct libmq_finding finding, const char *format, ...);

void lmq_findings_add(struct lmq_chain *chain, const struct libmq_finding *finding);

#endif
