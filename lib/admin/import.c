#include "admin/import.h"

#include "admin/foreign.h"
#include "format/decoder.h"
#include "io/file.h"

#include <inttypes.h>
#include <stdlib.h>

#define KNOWN_ATTRIBUTES                                                                           \
    (LMQ_BATCH_CODEC | LMQ_BATCH_APPEND_TIME | LMQ_BATCH_TRANSACTIONAL | LMQ_BATCH_CONTROL |       \
     LMQ_BATCH_DELETE_HORIZON)

/* What the survey saw of a file. Later passes read no further, since a broker may be adding. */
struct extent {
    int64_t bytes;
    uint64_t digest; /* of its batches' CRCs */
    int64_t start;   /* its records before this offset were deleted */
};

enum pass {
    PASS_SURVEY, /* checks all, but does not know yet which transactions were aborted */
    PASS_CHECK,  /* only if a record in a transaction was unfit: does it count? */
    PASS_STORE
};

struct import {
    struct lmq_io *io;
    const char *const *paths;
    size_t path_count;
    struct extent *extents;
    enum pass pass;
    bool has_doubt; /* the survey calls for a check */

    struct lmq_origin at;
    int64_t end_offset; /* of the batch before */
    struct lmq_buffer window;
    struct lmq_decoder decoder;
    struct lmq_txn_tracker tracker;
    struct lmq_sink sink;
};

static int blame(const struct import *import, struct lmq_origin origin, int rc,
                 struct libmq_error *err)
{
    if (rc != 0)
        lmq_error_prefix(err, "%s, byte %" PRId64, lmq_quote(import->paths[origin.file]).text,
                         origin.position);
    return rc;
}

static int check_none_is_open(const struct import *import, struct libmq_error *err)
{
    const struct lmq_open_transaction *open = lmq_txn_tracker_oldest(&import->tracker);
    if (!open)
        return 0;
    lmq_error_set(err, LIBMQ_EINVAL,
                  "a transaction of producer %" PRId64 " begins here and is left open; give the "
                  "segments that follow too, in order, up to its marker",
                  open->producer_id);
    return blame(import, open->origin, LIBMQ_EINVAL, err);
}

/* A transaction can go on in the next file only if that starts where the last ended. Offsets that
 * start over are another partition's, and a gap may hide the transaction's marker. */
static int check_file_boundary(const struct import *import, int64_t offset, struct libmq_error *err)
{
    if (offset < import->end_offset)
        return check_none_is_open(import, err);
    if (offset == import->end_offset || !lmq_txn_tracker_oldest(&import->tracker))
        return 0;
    lmq_error_set(err, LIBMQ_EINVAL,
                  "offsets %" PRId64 "-%" PRId64 " are missing before this file, and may hold the "
                  "marker of an open transaction; give their segment too, or if compaction removed "
                  "them, join the two files into one",
                  import->end_offset, offset - 1);
    return blame(import, import->at, LIBMQ_EINVAL, err);
}

LMQ_UNLOCKED static int take_record(struct import *import, const struct lmq_batch *batch,
                                    const struct libmq_message *message, struct libmq_error *err)
{
    const bool is_marker = batch->attributes & LMQ_BATCH_CONTROL;
    if (!is_marker && message->offset < import->extents[import->at.file].start)
        return 0;
    const int rc =
        is_marker ? lmq_txn_tracker_add_marker(&import->tracker, batch->producer_id, message, err)
                  : lmq_record_admit(message, &import->sink.rules, err);
    if (rc != 0 && import->pass == PASS_SURVEY && lmq_txn_tracker_needs(batch)) {
        import->has_doubt = true;
        return 0;
    }
    if (rc != 0) {
        lmq_error_prefix(err, "the record at offset %" PRId64, message->offset);
        return blame(import, import->at, rc, err);
    }
    return import->pass == PASS_STORE && !is_marker
               ? lmq_sink_add(&import->sink, message, lmq_batch_codec(batch), err)
               : 0;
}

LMQ_UNLOCKED static int take_records(struct import *import, const struct lmq_scan *scan,
                                     struct libmq_error *err)
{
    struct lmq_decoder *decoder = &import->decoder;
    struct libmq_message message;
    enum lmq_decoded result;
    lmq_decoder_start(decoder, scan->data, scan->batch.size, 0);
    while ((result = lmq_decoder_next(decoder, &message)) == LMQ_DECODED_MESSAGE) {
        const int rc = take_record(import, &scan->batch, &message, err);
        if (rc != 0)
            return rc;
        lmq_decoder_forget(decoder);
    }
    return result == LMQ_DECODED_END
               ? 0
               : blame(import, import->at, lmq_decoder_fail(decoder, result, err), err);
}

LMQ_UNLOCKED static int take_batch(struct import *import, const struct lmq_scan *scan,
                                   struct libmq_error *err)
{
    const struct lmq_batch *batch = &scan->batch;
    int rc = 0;
    if (import->at.position == 0 &&
        (rc = check_file_boundary(import, batch->base_offset, err)) != 0)
        return rc;
    import->end_offset = batch->end_offset;

    bool aborted = false;
    if (batch->attributes & ~KNOWN_ATTRIBUTES)
        rc = lmq_fail(err, LIBMQ_EUNSUPPORTED,
                      "the batch has attributes %#x, which libmq does not know", batch->attributes);
    else if (lmq_txn_tracker_needs(batch))
        rc = lmq_txn_tracker_add_batch(&import->tracker, batch->producer_id, import->at, &aborted,
                                       err);
    if (rc != 0)
        return blame(import, import->at, rc, err);
    return aborted ? 0 : take_records(import, scan, err);
}

/* Only a broker's preallocation may follow the last batch. */
static int check_rest(const struct import *import, struct lmq_scan *scan, struct libmq_error *err)
{
    struct lmq_anomaly anomaly;
    const char *path = import->paths[import->at.file];
    int rc = lmq_io_check(lmq_foreign_explain(scan, &anomaly), "read", lmq_quote(path).text, err);
    if (rc != 0 || anomaly.kind == LMQ_ANOMALY_ZEROS)
        return rc;
    if (anomaly.kind == LMQ_ANOMALY_OLD_FORMAT)
        rc = lmq_fail(err, LIBMQ_EUNSUPPORTED, "%s; libmq reads only magic 2", anomaly.problem);
    else if (import->at.position == 0 && !anomaly.has_header)
        rc = lmq_fail(err, LIBMQ_ECORRUPT, "%s; give only the segments, whose names end in .log",
                      anomaly.problem);
    else
        rc = lmq_fail(err, LIBMQ_ECORRUPT,
                      "the file is damaged or torn here: %s; to import what comes before, cut a "
                      "copy of it at that byte",
                      anomaly.problem);
    return blame(import, import->at, rc, err);
}

LMQ_UNLOCKED static int take_batches(struct import *import, struct lmq_scan *scan,
                                     struct libmq_error *err)
{
    const char *path = import->paths[import->at.file];
    struct extent *checked = &import->extents[import->at.file];
    uint64_t digest = 0;
    int result;
    if (import->pass != PASS_SURVEY)
        scan->end.position = checked->bytes;
    for (import->at.position = 0; (result = lmq_scan_next(scan)) == 1;
         import->at.position = scan->at.position) {
        const int rc = take_batch(import, scan, err);
        if (rc != 0)
            return rc;
        digest = digest * 31 + scan->batch.crc;
    }
    if (result < 0)
        return lmq_io_check(result, "read", lmq_quote(path).text, err);
    if (import->pass == PASS_SURVEY) {
        checked->bytes = scan->at.position;
        checked->digest = digest;
        return check_rest(import, scan, err);
    }
    if (scan->at.position != checked->bytes || digest != checked->digest)
        return lmq_fail(err, LIBMQ_EIO, "%s changed during the import; import a copy of it",
                        lmq_quote(path).text);
    return 0;
}

LMQ_UNLOCKED static int run_pass(struct import *import, enum pass pass, struct libmq_error *err)
{
    struct lmq_io *io = import->io;
    int rc = 0;
    import->pass = pass;
    import->tracker.begun = 0;
    for (size_t i = 0; rc == 0 && i < import->path_count; i++) {
        struct lmq_scan scan;
        import->at.file = i;
        if ((rc = lmq_foreign_open(io, import->paths[i], &import->window, &scan, err)) == 0) {
            if (pass == PASS_SURVEY)
                rc = lmq_foreign_start(io, import->paths[i], &import->extents[i].start, err);
            if (rc == 0)
                rc = take_batches(import, &scan, err);
            io->close(io, scan.fd);
        }
    }
    return rc != 0 ? rc : check_none_is_open(import, err);
}

int lmq_import(struct lmq_io *io, struct libmq_store *store, const char *topic, int32_t partition,
               const char *const *paths, size_t path_count, int64_t *records,
               struct libmq_error *err)
{
    *records = 0;
    if (!topic || (!paths && path_count > 0))
        return lmq_fail_null(err, topic ? "paths" : "topic");
    for (size_t i = 0; i < path_count; i++)
        if (!paths[i])
            return lmq_fail(err, LIBMQ_EINVAL, "`paths[%zu]` is NULL", i);

    struct import import = {
        .io = io,
        .paths = paths,
        .path_count = path_count,
        .extents = calloc(path_count + 1, sizeof *import.extents),
        .decoder = {.max_batch_bytes = LMQ_MAX_BATCH_BYTES, .wants_control = true},
    };
    if (!import.extents)
        return lmq_fail_memory(err);
    int rc = lmq_sink_open(&import.sink, store, topic, partition, err);
    if (rc == 0)
        rc = run_pass(&import, PASS_SURVEY, err);
    if (rc == 0 && import.has_doubt)
        rc = run_pass(&import, PASS_CHECK, err);
    if (rc == 0)
        rc = run_pass(&import, PASS_STORE, err);
    lmq_txn_tracker_free(&import.tracker);
    lmq_decoder_free(&import.decoder);
    lmq_buffer_free(&import.window);
    free(import.extents);
    return lmq_sink_close(&import.sink, rc, records, err);
}

int libmq_import(struct libmq_store *store, const char *topic, int32_t partition,
                 const char *const *paths, size_t path_count, int64_t *records,
                 struct libmq_error *err)
{
    int64_t stored = 0;
    struct lmq_io *io = lmq_posix_new();
    const int rc = io ? lmq_import(io, store, topic, partition, paths, path_count, &stored, err)
                      : lmq_fail_memory(err);
    if (io)
        io->destroy(io);
    if (records)
        *records = stored;
    return rc;
}
