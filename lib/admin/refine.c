/* A reader resumes only where an unbroken chain of headers proves a boundary, so it gives up on the
 * batches between two spoiled headers. Repair takes any batch there that passes its CRC, fits the
 * lost offsets, and does not lie inside a record of the damaged batch before it. */
#include "admin/survey.h"

#include "format/decoder.h"

#include <errno.h>
#include <stdlib.h>

/* Returns the position after the records that can be followed from a damaged header. */
static int64_t skip_records(const struct lmq_scan *scan)
{
    int64_t position = scan->at.position + LMQ_BATCH_HEADER;
    for (int64_t index = 0;; index++) {
        uint8_t start[4 * LMQ_MAX_VARINT];
        const int64_t got = scan->io->read(scan->io, scan->fd, start, sizeof start, position);
        if (got < 0)
            return got;
        const int64_t size = lmq_record_peek(start, (size_t)got, index);
        if (size == 0 || size > scan->end.position - position)
            return index > 0 ? position : scan->at.position + 1;
        position += size;
    }
}

/* A good CRC does not make a batch's records well formed. */
static int is_well_formed(const uint8_t *data, size_t size)
{
    struct lmq_decoder decoder = {0};
    const enum lmq_decoded decoded = lmq_decoder_check(&decoder, data, size);
    lmq_decoder_free(&decoder);
    return decoded == LMQ_DECODED_NO_MEMORY ? -ENOMEM : decoded != LMQ_DECODED_MALFORMED;
}

static int has_only_a_bad_header(struct lmq_survey *survey, const struct lmq_stretch *stretch)
{
    struct lmq_scan scan;
    lmq_scan_start(&scan, lmq_log_io(survey->log), survey->fd, &survey->window, stretch->from,
                   stretch->to);
    const int result = lmq_scan_mend(&scan);
    return result == 1 ? is_well_formed(scan.data, scan.batch.size) : result;
}

static int add_damaged(struct lmq_survey *survey, struct lmq_mark from, struct lmq_mark to)
{
    const int result = has_only_a_bad_header(survey, &(struct lmq_stretch){LMQ_DAMAGED, from, to});
    if (result < 0)
        return result;
    return lmq_survey_add(survey, result ? LMQ_BAD_HEADER : LMQ_DAMAGED, from, to) ? 0 : -ENOMEM;
}

/* Moves the scan past batches that are intact and well formed. */
static int pass_sound(struct lmq_scan *scan)
{
    for (;;) {
        const struct lmq_mark before = scan->at;
        int result = lmq_scan_next(scan);
        if (result == 1 && (result = is_well_formed(scan->data, scan->batch.size)) == 1)
            continue;
        scan->at = before;
        return result;
    }
}

/* Finds the next run of intact batches after the damage at scan->at, and leaves the scan past it.
 */
static int find_run(struct lmq_scan *scan, bool ends_at_boundary, struct lmq_mark *start)
{
    const struct lmq_mark damage = scan->at;
    int64_t after = skip_records(scan);
    if (after < 0)
        return (int)after;
    int result;
    do {
        scan->at = damage;
        if ((result = lmq_scan_search(scan, after, scan->end.offset)) != 1)
            return result;
        *start = scan->at;
        after = start->position + scan->batch.size;
    } while ((result = pass_sound(scan)) == 0 && scan->at.position == start->position);
    /* Its own first offset may be what is damaged. */
    if (scan->at.position == scan->end.position && scan->at.offset != scan->end.offset &&
        ends_at_boundary)
        scan->at = damage;
    return result < 0 ? result : scan->at.position > damage.position;
}

static int refine(struct lmq_survey *survey, struct lmq_stretch stretch)
{
    const struct lmq_mark end = lmq_segment_end(survey->segment);
    const bool ends_at_boundary =
        stretch.to.position <= end.position && stretch.to.offset <= end.offset;
    struct lmq_scan scan;
    int result = 0;
    for (struct lmq_mark start = stretch.to; result == 0; stretch.from = scan.at) {
        lmq_scan_start(&scan, lmq_log_io(survey->log), survey->fd, &survey->window, stretch.from,
                       stretch.to);
        if ((result = find_run(&scan, ends_at_boundary, &start)) != 1)
            break;
        if ((result = add_damaged(survey, stretch.from, start)) == 0 &&
            !lmq_survey_add(survey, LMQ_INTACT, start, scan.at))
            result = -ENOMEM;
    }
    return result < 0 ? result : add_damaged(survey, stretch.from, stretch.to);
}

int lmq_survey_refine(struct lmq_survey *survey, struct libmq_error *err)
{
    if (!survey->has_damage || survey->fd < 0 || lmq_segment_fault(survey->segment)->is_swapped)
        return 0;
    struct lmq_stretch *coarse = survey->stretches;
    const size_t count = survey->count;
    survey->stretches = NULL;
    survey->count = survey->capacity = 0;
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++) {
        if (coarse[i].condition == LMQ_DAMAGED)
            result = refine(survey, coarse[i]);
        else if (!lmq_survey_add(survey, LMQ_INTACT, coarse[i].from, coarse[i].to))
            result = -ENOMEM;
    }
    free(coarse);
    return lmq_io_check(result, "read", survey->path.text, err);
}
