#include "queue/record_reader.h"

LMQ_MAY_UNLOCK static int read_run(struct lmq_record_reader *reader, struct lmq_log *log,
                                   int64_t offset, struct libmq_error *err)
{
    if (reader->log != log)
        reader->place = (struct lmq_place){0};
    /* If the last run gave only one record, the next is unlikely to give more. */
    reader->place.wants_one =
        reader->log != log || (reader->misses > 1 && offset != reader->range.end);
    lmq_unlock(lmq_log_runtime(log));
    const int rc = lmq_log_read(log, LIBMQ_READ_COMMITTED, offset, &reader->place, &reader->window,
                                &reader->run, err);
    lmq_lock(lmq_log_runtime(log));
    reader->log = log;
    reader->range =
        (struct lmq_range){offset, reader->run.size > 0 ? reader->place.mark.offset : offset};
    lmq_log_count_read(log, (int64_t)reader->run.size);
    lmq_decoder_start(&reader->decoder, reader->run.data, reader->run.size, offset);
    return rc;
}

static void seek_in_run(struct lmq_record_reader *reader, int64_t offset)
{
    struct lmq_decoder *decoder = &reader->decoder;
    if (offset < decoder->offset)
        lmq_decoder_start(decoder, reader->run.data, reader->run.size, offset);
    else if (offset > decoder->offset && offset >= decoder->batch.end_offset)
        lmq_decoder_start(decoder, decoder->batch_end,
                          (size_t)(decoder->run_end - decoder->batch_end), offset);
    else
        lmq_decoder_skip_to(decoder, offset);
}

int lmq_record_reader_find(struct lmq_record_reader *reader, struct lmq_log *log, int64_t offset,
                           int64_t end, struct libmq_error *err)
{
    for (; offset < end; offset = reader->range.end) {
        int rc;
        const bool is_at_hand =
            reader->log == log && offset >= reader->range.first && offset < reader->range.end;
        reader->misses = is_at_hand ? 0 : reader->misses + 1;
        if (is_at_hand)
            seek_in_run(reader, offset);
        else if ((rc = read_run(reader, log, offset, err)) != 0 || reader->run.size == 0)
            return rc;
        const enum lmq_decoded result =
            lmq_log_decode(reader->log, &reader->decoder, &reader->message);
        if (result == LMQ_DECODED_MESSAGE)
            return reader->message.offset < end;
        if (result != LMQ_DECODED_END) {
            reader->log = NULL;
            rc = lmq_log_name_in_error(log, lmq_decoder_fail(&reader->decoder, result, err), err);
            lmq_error_prefix(err, "%s", lmq_log_name(log));
            return rc;
        }
    }
    return 0;
}

static int outcome_of(enum lmq_decoded result, struct libmq_error *err)
{
    return result == LMQ_DECODED_NO_MEMORY ? lmq_fail_memory(err) : result == LMQ_DECODED_MESSAGE;
}

int lmq_record_reader_take_body(struct lmq_record_reader *reader, struct libmq_bytes body,
                                struct libmq_error *err)
{
    return outcome_of(lmq_decoder_take_bare(&reader->body_decoder, body, &reader->message), err);
}

bool lmq_record_reader_find_item(const struct lmq_record_reader *reader, int32_t partition,
                                 int64_t offset, struct lmq_bucket_item *item)
{
    struct lmq_input in = lmq_input_of(reader->message.value);
    lmq_bucket_take_generation(&in);
    while (lmq_bucket_take(&in, item))
        if (item->partition == partition && item->offset == offset)
            return true;
    return false;
}

int lmq_record_reader_unwrap(struct lmq_record_reader *reader, int32_t partition, int64_t offset,
                             struct libmq_error *err)
{
    struct libmq_message *message = &reader->message;
    struct lmq_bucket_item item;
    if (lmq_journal_kind(message) == LMQ_KIND_BUCKET)
        return lmq_record_reader_find_item(reader, partition, offset, &item)
                   ? lmq_record_reader_take_body(reader, item.body, err)
                   : 0;
    lmq_decoder_forget(&reader->body_decoder);
    lmq_decoder_start(&reader->body_decoder, message->value.data, message->value.size, 0);
    return outcome_of(lmq_decoder_next(&reader->body_decoder, message), err);
}

void lmq_record_reader_free(struct lmq_record_reader *reader)
{
    lmq_buffer_free(&reader->window);
    lmq_decoder_free(&reader->decoder);
    lmq_decoder_free(&reader->body_decoder);
    *reader = (struct lmq_record_reader){0};
}
