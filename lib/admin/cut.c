#include "admin/cut.h"

#include <errno.h>
#include <stdlib.h>

struct baseline {
    int64_t generation;
    struct lmq_buffer producers;
    char directory[];
};

LMQ_UNLOCKED static int take_baseline(void *context, struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_table *baselines = context;
    const size_t size = strlen(lmq_log_name(log)) + 1;
    /* If this fails the baseline is older, which is still correct. */
    lmq_log_follow(log, NULL);
    if (!lmq_log_producer_table(log))
        return 0;
    struct baseline *baseline =
        lmq_table_reserve(baselines, 1) ? calloc(1, sizeof *baseline + size) : NULL;
    if (!baseline)
        return lmq_fail_memory(err);
    baseline->generation = lmq_files_cleanup(lmq_log_files(log))->generation;
    lmq_table_add(baselines, memcpy(baseline->directory, lmq_log_name(log), size), baseline);
    return lmq_producer_table_encode(lmq_log_identity(log), lmq_log_producer_table(log),
                                     &baseline->producers, err);
}

int lmq_cutter_start(struct lmq_cutter *cutter, struct libmq_store *store, struct libmq_error *err)
{
    return lmq_partitions_visit(lmq_store_catalogue(store), take_baseline, &cutter->baselines, err);
}

void lmq_cutter_free(struct lmq_cutter *cutter)
{
    for (size_t i = 0; i < cutter->baselines.count; i++) {
        struct baseline *baseline = cutter->baselines.rows[i].item;
        lmq_buffer_free(&baseline->producers);
        free(baseline);
    }
    lmq_table_free(&cutter->baselines);
    *cutter = (struct lmq_cutter){0};
}

/* Gives NULL, and generation 0, if the partition had none. */
static int load_baseline(const struct lmq_cutter *cutter, const struct lmq_log *log,
                         struct lmq_producer_table **producers, int64_t *generation,
                         struct libmq_error *err)
{
    const struct baseline *baseline = lmq_table_find(&cutter->baselines, lmq_log_name(log));
    struct lmq_identity identity;
    if (!baseline)
        return 0;
    const int rc = lmq_producer_table_decode(baseline->producers.data, baseline->producers.size,
                                             &identity, producers, err);
    if (rc == 0 && lmq_identity_equal(&identity, lmq_log_identity(log))) {
        *generation = baseline->generation;
    } else {
        lmq_producer_table_free(*producers);
        *producers = NULL;
    }
    return rc;
}

LMQ_UNLOCKED static int scan_to_horizon(struct lmq_catch_up *catch_up, int64_t generation,
                                        struct lmq_cut *cut, struct libmq_error *err)
{
    const struct lmq_log *log = catch_up->log;
    struct lmq_files *files = lmq_log_files(log);
    const int64_t known = *catch_up->producers ? (*catch_up->producers)->end : 0;
    struct libmq_error failure;
    if (*catch_up->producers && lmq_files_summary(files, 0)->base > known)
        /* Their markers may have gone with their records. Any that are left will open them again.
         */
        lmq_producer_table_forget_open(*catch_up->producers);
    for (size_t i = 0; i < lmq_files_count(files); i++) {
        const struct lmq_summary *summary = lmq_files_summary(files, i);
        if (summary->generation > generation && summary->end.offset > known)
            return LIBMQ_ESTALE;
        if (lmq_producer_table_catch_up(catch_up, lmq_files_segment(files, i),
                                        lmq_first_mark(summary->base), summary, summary->end.offset,
                                        &failure) != 0)
            return failure.system_error == ESTALE ? LIBMQ_EAGAIN : lmq_error_copy(err, &failure);
        if (!catch_up->has_stopped)
            continue;
        const int64_t stamped_end = *catch_up->producers ? (*catch_up->producers)->end : 0;
        cut->segment_count = i + 1;
        cut->last =
            catch_up->stop.position > 0 ? *summary : (struct lmq_summary){.base = summary->base};
        cut->last.end = catch_up->stop;
        cut->last.stamped_end = stamped_end > summary->base ? stamped_end : 0;
        /* Compaction may have removed records before the cut in favour of records after it. */
        return lmq_files_cleanup(files)->generation != generation && i + 1 < lmq_files_count(files)
                   ? LIBMQ_ESTALE
                   : 0;
    }
    return 0;
}

int lmq_cut_find(const struct lmq_cutter *cutter, struct lmq_log *log, struct lmq_cut *cut,
                 struct libmq_error *err)
{
    struct lmq_files *files = lmq_log_files(log);
    *cut = (struct lmq_cut){lmq_files_count(files), *lmq_files_written(files), {0}};
    if (!lmq_log_producer_table(log))
        return 0;
    struct lmq_producer_table *earlier = NULL;
    struct lmq_catch_up catch_up = {
        .log = log, .producers = &earlier, .has_horizon = true, .horizon = cutter->horizon};
    int64_t generation = 0;
    int rc = load_baseline(cutter, log, &earlier, &generation, err);
    if (rc == 0 && lmq_log_producer_table(log)->transactions_end > (earlier ? earlier->end : 0))
        rc = scan_to_horizon(&catch_up, generation, cut, err);
    const struct lmq_producer_table *producers =
        catch_up.has_stopped ? earlier : lmq_log_producer_table(log);
    if (rc == 0 && producers)
        rc = lmq_producer_table_encode(lmq_log_identity(log), producers, &cut->producers, err);
    lmq_producer_table_free(earlier);
    return rc;
}
