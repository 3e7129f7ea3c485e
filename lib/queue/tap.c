#include "queue/tap.h"

static int read_run(struct lmq_tap *tap, struct lmq_log *log, int64_t offset,
                    struct libmq_error *err)
{
    if (tap->log != log)
        tap->place = (struct lmq_place){0};
    lmq_unlock(log->engine);
    const int rc =
        lmq_log_read(log, LIBMQ_READ_COMMITTED, offset, &tap->place, &tap->window, &tap->run, err);
    lmq_lock(log->engine);
    tap->log = log;
    tap->range = (struct lmq_range){offset, tap->run.size > 0 ? tap->place.mark.offset : offset};
    log->counters.bytes_read += (int64_t)tap->run.size;
    lmq_decoder_start(&tap->decoder, tap->run.data, tap->run.size, offset);
    return rc;
}

static void seek_in_run(struct lmq_tap *tap, int64_t offset)
{
    struct lmq_decoder *decoder = &tap->decoder;
    if (offset < decoder->offset)
        lmq_decoder_start(decoder, tap->run.data, tap->run.size, offset);
    else if (offset > decoder->offset && offset >= decoder->batch.end_offset)
        lmq_decoder_start(decoder, decoder->batch_end,
                          (size_t)(decoder->run_end - decoder->batch_end), offset);
    else
        lmq_decoder_skip_to(decoder, offset);
}

static enum lmq_decoded decode(struct lmq_tap *tap)
{
    lmq_decoder_forget(&tap->decoder);
    const bool is_slow = lmq_decoder_must_expand(&tap->decoder);
    if (is_slow)
        lmq_unlock(tap->log->engine);
    const enum lmq_decoded result = lmq_decoder_next(&tap->decoder, &tap->message);
    if (is_slow)
        lmq_lock(tap->log->engine);
    return result;
}

int lmq_tap_find(struct lmq_tap *tap, struct lmq_log *log, int64_t offset, int64_t end,
                 struct libmq_error *err)
{
    for (; offset < end; offset = tap->range.end) {
        int rc;
        if (tap->log == log && offset >= tap->range.first && offset < tap->range.end)
            seek_in_run(tap, offset);
        else if ((rc = read_run(tap, log, offset, err)) != 0 || tap->run.size == 0)
            return rc;
        const enum lmq_decoded result = decode(tap);
        if (result == LMQ_DECODED_MESSAGE)
            return tap->message.offset < end;
        if (result != LMQ_DECODED_END) {
            tap->log = NULL;
            rc = lmq_log_blame(log, lmq_decoder_fail(&tap->decoder, result, err), err);
            lmq_error_prefix(err, "%s", log->directory);
            return rc;
        }
    }
    return 0;
}

bool lmq_tap_unwrap(struct lmq_tap *tap)
{
    lmq_decoder_forget(&tap->body_decoder);
    lmq_decoder_start(&tap->body_decoder, tap->message.value.data, tap->message.value.size, 0);
    return lmq_decoder_next(&tap->body_decoder, &tap->message) == LMQ_DECODED_MESSAGE;
}

void lmq_tap_free(struct lmq_tap *tap)
{
    lmq_buffer_free(&tap->window);
    lmq_decoder_free(&tap->decoder);
    lmq_decoder_free(&tap->body_decoder);
    *tap = (struct lmq_tap){0};
}
