#include "admin/cut.h"

#include "log/load.h"

#include <errno.h>
#include <stdlib.h>

struct baseline {
    int64_t edition;
    struct lmq_buffer ledger;
    char directory[];
};

static int take_baseline(void *context, struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_table *baselines = context;
    const size_t size = strlen(log->directory) + 1;
    /* If this fails the baseline is older, which serves too. */
    lmq_log_follow(log, NULL);
    if (!log->ledger)
        return 0;
    struct baseline *baseline =
        lmq_table_reserve(baselines, 1) ? calloc(1, sizeof *baseline + size) : NULL;
    if (!baseline)
        return lmq_fail_memory(err);
    baseline->edition = log->upkeep.edition;
    lmq_table_add(baselines, memcpy(baseline->directory, log->directory, size), baseline);
    return lmq_ledger_encode(&log->identity, log->ledger, &baseline->ledger, err);
}

int lmq_cutter_start(struct lmq_cutter *cutter, struct libmq_store *store, struct libmq_error *err)
{
    return lmq_partitions_visit(store, take_baseline, &cutter->baselines, err);
}

void lmq_cutter_free(struct lmq_cutter *cutter)
{
    for (size_t i = 0; i < cutter->baselines.count; i++) {
        struct baseline *baseline = cutter->baselines.rows[i].item;
        lmq_buffer_free(&baseline->ledger);
        free(baseline);
    }
    lmq_table_free(&cutter->baselines);
    *cutter = (struct lmq_cutter){0};
}

/* Gives NULL, and edition 0, if the partition had none. */
static int load_baseline(const struct lmq_cutter *cutter, const struct lmq_log *log,
                         struct lmq_ledger **ledger, int64_t *edition, struct libmq_error *err)
{
    const struct baseline *baseline = lmq_table_find(&cutter->baselines, log->directory);
    struct lmq_identity identity;
    if (!baseline)
        return 0;
    const int rc =
        lmq_ledger_decode(baseline->ledger.data, baseline->ledger.size, &identity, ledger, err);
    if (rc == 0 && lmq_identity_equal(&identity, &log->identity)) {
        *edition = baseline->edition;
    } else {
        lmq_ledger_free(*ledger);
        *ledger = NULL;
    }
    return rc;
}

/* Their markers may have gone with their records. Any that are left will open them again. */
static void forget_open(struct lmq_ledger *ledger)
{
    for (struct lmq_source *source;
         (source = LMQ_LIST_POP(&ledger->open, struct lmq_source, open_link));)
        source->open_records = 0;
}

static int scan_to_horizon(struct lmq_catch_up *catch_up, int64_t edition, struct lmq_cut *cut,
                           struct libmq_error *err)
{
    const struct lmq_log *log = catch_up->log;
    const int64_t known = *catch_up->ledger ? (*catch_up->ledger)->end : 0;
    struct libmq_error failure;
    if (*catch_up->ledger && log->segments[0]->summary.base > known)
        forget_open(*catch_up->ledger);
    for (size_t i = 0; i < log->segment_count; i++) {
        const struct lmq_summary *summary = &log->segments[i]->summary;
        if (summary->edition > edition && summary->end.offset > known)
            return LIBMQ_ESTALE;
        if (lmq_ledger_catch_up(catch_up, log->segments[i], lmq_first_mark(summary->base), summary,
                                summary->end.offset, &failure) != 0)
            return failure.system_error == ESTALE ? LIBMQ_EAGAIN : lmq_error_copy(err, &failure);
        if (!catch_up->has_stopped)
            continue;
        const int64_t stamped_end = *catch_up->ledger ? (*catch_up->ledger)->end : 0;
        cut->segment_count = i + 1;
        cut->last =
            catch_up->stop.position > 0 ? *summary : (struct lmq_summary){.base = summary->base};
        cut->last.end = catch_up->stop;
        cut->last.stamped_end = stamped_end > summary->base ? stamped_end : 0;
        /* Records behind the cut may have displaced their keys in front of it. */
        return log->upkeep.edition != edition && i + 1 < log->segment_count ? LIBMQ_ESTALE : 0;
    }
    return 0;
}

int lmq_cut_find(const struct lmq_cutter *cutter, struct lmq_log *log, struct lmq_cut *cut,
                 struct libmq_error *err)
{
    *cut = (struct lmq_cut){log->segment_count, lmq_log_last(log)->summary, {0}};
    if (!log->ledger)
        return 0;
    struct lmq_ledger *earlier = NULL;
    struct lmq_catch_up catch_up = {
        .log = log, .ledger = &earlier, .has_horizon = true, .horizon = cutter->horizon};
    int64_t edition = 0;
    int rc = load_baseline(cutter, log, &earlier, &edition, err);
    if (rc == 0 && log->ledger->transactions_end > (earlier ? earlier->end : 0))
        rc = scan_to_horizon(&catch_up, edition, cut, err);
    const struct lmq_ledger *ledger = catch_up.has_stopped ? earlier : log->ledger;
    if (rc == 0 && ledger)
        rc = lmq_ledger_encode(&log->identity, ledger, &cut->ledger, err);
    lmq_ledger_free(earlier);
    return rc;
}
