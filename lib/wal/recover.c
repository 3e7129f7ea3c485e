/* Reporting what a replay has found wrong, and making the log ready for a writer. */
#include "wal/private.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

static bool is_torn(const struct lmq_wal_fault *fault)
{
    return fault->end_lsn == fault->first_lsn;
}

/* Whether the header of the cursor's file is known to have been synced. */
static bool header_was_synced(const struct lmq_found *found)
{
    return !found->has_older_file || found->synced_lsn >= found->cursor.file.first_lsn;
}

static bool has_sound_header(const struct lmq_wal *wal)
{
    const struct lmq_wal_header *header = &wal->found.cursor.file;
    const struct lmq_wal_file *file = &wal->files[lmq_wal_number(header->sequence)];
    return file->sound_headers == 2 && file->header.salt == header->salt;
}

/* Whether the cursor's file ends before a place that the checkpoint names. */
static bool is_cut_short(const struct lmq_wal *wal)
{
    return lmq_wal_length(wal, wal->found.cursor.file.sequence) < wal->found.cursor.position &&
           !wal->has_writer && header_was_synced(&wal->found);
}

static bool has_bad_file(const struct lmq_wal *wal)
{
    return wal->files[0].fd < 0 || wal->files[1].fd < 0 || is_cut_short(wal) ||
           (!has_sound_header(wal) && header_was_synced(&wal->found));
}

/* ---- Findings ---- */

static struct libmq_finding finding_in(enum libmq_finding_kind kind, const char *file)
{
    struct libmq_finding finding = lmq_finding(kind, "", -1);
    finding.file = file;
    return finding;
}

/* `copy` is where the bytes are kept, or NULL. */
LMQ_UNLOCKED static void report_fault(const struct lmq_wal *wal, const struct lmq_wal_fault *fault,
                                      const char *copy)
{
    const struct lmq_path path = lmq_wal_path(fault->sequence);
    struct libmq_finding finding =
        finding_in(is_torn(fault) ? LIBMQ_FOUND_TORN_TAIL : LIBMQ_FOUND_BAD_METADATA, path.text);
    finding.position = fault->from;
    finding.bytes = (uint64_t)(fault->to - fault->from);
    if (is_torn(fault))
        lmq_report(wal->runtime, finding,
                   "%s: cut %" PRIu64 " bytes of an unfinished write at byte %" PRId64 "; %s%s",
                   path.text, finding.bytes, fault->from,
                   copy ? "they are kept in " : "no copy of them is kept", copy ? copy : "");
    else
        lmq_report(wal->runtime, finding,
                   "%s, byte %" PRId64 ": frames %" PRId64 "-%" PRId64
                   " are damaged or missing, and any later ones are used%s%s",
                   path.text, fault->from, fault->first_lsn, fault->end_lsn - 1,
                   copy ? "; the bytes are kept in " : "", copy ? copy : "");
}

LMQ_UNLOCKED static void report_files(const struct lmq_wal *wal)
{
    const struct lmq_found *found = &wal->found;
    for (int64_t i = 0; i < LMQ_WAL_FILES; i++) {
        const struct lmq_path path = lmq_wal_path(i);
        const bool is_current =
            found->has_log && lmq_wal_number(found->cursor.file.sequence) == (size_t)i;
        const bool is_lost = wal->files[i].fd < 0 || (is_current && is_cut_short(wal));
        if (is_lost || (is_current && !has_sound_header(wal) && header_was_synced(found)))
            lmq_report(wal->runtime, finding_in(LIBMQ_FOUND_BAD_METADATA, path.text), "%s: %s",
                       path.text,
                       is_lost ? "it is missing or cut short; unless the store was closed, its "
                                 "latest records, commits and topics are lost"
                               : "its header is damaged, or is not the one that the checkpoint "
                                 "names");
    }
}

void lmq_wal_report(const struct lmq_wal *wal)
{
    const struct lmq_found *found = &wal->found;
    if (found->checkpoint_fault.code != 0)
        lmq_report(wal->runtime, finding_in(LIBMQ_FOUND_BAD_METADATA, LMQ_CHECKPOINT_NAME),
                   "%s; each partition's last segment is checked in its place",
                   found->checkpoint_fault.message);
    report_files(wal);

    /* A writer reports these once it has kept the bytes. To a read-only store, a write in progress
     * looks like a torn one. */
    for (size_t i = 0; lmq_runtime_is_read_only(wal->runtime) && i < found->fault_count; i++)
        if (!is_torn(&found->faults[i]))
            report_fault(wal, &found->faults[i], NULL);
}

/* ---- Going on with a log ---- */

LMQ_UNLOCKED static void keep_aside(const struct lmq_wal *wal, const struct lmq_wal_fault *fault)
{
    struct lmq_io *io = wal->io;
    struct lmq_path copy;
    for (unsigned number = 1; number == 1 || io->size(io, copy.text) >= 0; number++)
        snprintf(copy.text, sizeof copy.text, LMQ_WAL_NAME ".%" PRId64 ".%u%s", fault->first_lsn,
                 number, is_torn(fault) ? LMQ_TORN_SUFFIX : LMQ_DAMAGED_SUFFIX);

    /* Under a cap, the copies of years of crashes would crowd out the records. */
    const bool is_kept = fault->to > fault->from &&
                         !(is_torn(fault) && lmq_space_cap(wal->space)) &&
                         lmq_file_keep_copy(io, lmq_wal_fd(wal, fault->sequence), fault->from,
                                            fault->to, ".", copy.text);
    report_fault(wal, fault, is_kept ? copy.text : NULL);
}

/* Overwriting can fail for lack of space on a copy-on-write file system. */
LMQ_UNLOCKED static int overwrite(struct lmq_wal *wal, int64_t sequence, const void *data,
                                  size_t size, int64_t position)
{
    int result;
    do
        result = lmq_write_all(wal->io, lmq_wal_fd(wal, sequence), data, size, position);
    while (result < 0 && lmq_reserve_draw(wal->space, lmq_system_code(-result)));
    if (result == 0)
        lmq_wal_note_written(wal, sequence, position + (int64_t)size);
    return result;
}

LMQ_UNLOCKED static int write_header(struct lmq_wal *wal, const struct lmq_wal_header *header)
{
    struct lmq_buffer bytes = {0};
    lmq_wal_header_encode(header, &bytes);
    const int result =
        bytes.failed ? -ENOMEM : overwrite(wal, header->sequence, bytes.data, bytes.size, 0);
    lmq_buffer_free(&bytes);
    return result;
}

/* After a failed sync the kernel counts pages as clean, so a sync alone would not put them on the
 * disk. */
LMQ_UNLOCKED static int write_frames_again(struct lmq_wal *wal)
{
    const struct lmq_found *found = &wal->found;
    const struct lmq_wal_header *file = &found->cursor.file;
    struct lmq_frame_scan scan = {
        .io = wal->io, .fd = lmq_wal_fd(wal, file->sequence), .salt = file->salt};
    int result = 0;
    for (size_t i = 0; result == 0 && i < found->unsynced_count; i++) {
        if ((result = lmq_frame_read(&scan, found->unsynced[i])) == 1)
            result = overwrite(wal, file->sequence, scan.data, scan.frame.size, found->unsynced[i]);
        else if (result == 0)
            result = -EIO;
    }
    lmq_buffer_free(&scan.window);
    return result;
}

/* The frames there could not be replayed anyway. Zeros keep the next open from reporting them. */
LMQ_UNLOCKED static int cut(struct lmq_wal *wal, const struct lmq_wal_fault *torn)
{
    static const uint8_t zeros[4096] = {0};
    int result = 0;
    for (int64_t at = torn->from; result == 0 && at < torn->to; at += (int64_t)sizeof zeros)
        result = overwrite(wal, torn->sequence, zeros,
                           LMQ_MIN(sizeof zeros, (size_t)(torn->to - at)), at);
    return result;
}

/* Zeros after the last frame may be from a cut whose sync failed, so that the disk still has the
 * torn frame. A power cut in the next write could happen to complete that one. This overwrites its
 * header again, and returns 1 if it did. */
LMQ_UNLOCKED static int cut_again(struct lmq_wal *wal)
{
    static const uint8_t zeros[LMQ_FRAME_HEADER] = {0};
    const struct lmq_wal_cursor *cursor = &wal->found.cursor;
    uint8_t header[sizeof zeros];
    if (lmq_wal_length(wal, cursor->file.sequence) < cursor->position + (int64_t)sizeof header)
        return 0;
    const int64_t got = wal->io->read(wal->io, lmq_wal_fd(wal, cursor->file.sequence), header,
                                      sizeof header, cursor->position);
    if (got != (int64_t)sizeof header || memcmp(header, zeros, sizeof zeros) != 0)
        return (int)LMQ_MIN(got, 0);
    const int result = overwrite(wal, cursor->file.sequence, zeros, sizeof zeros, cursor->position);
    return result == 0 ? 1 : result;
}

LMQ_UNLOCKED static int sync_kept(struct lmq_wal *wal, int written, struct libmq_error *err)
{
    const int64_t sequence = wal->found.cursor.file.sequence;
    const int synced = wal->io->sync(wal->io, lmq_wal_fd(wal, sequence), LMQ_SYNC_WAL_KEPT);
    return lmq_io_check(written != 0 ? written : synced, "write", lmq_wal_path(sequence).text, err);
}

int lmq_wal_keep_frames(struct lmq_wal *wal, struct libmq_error *err)
{
    struct lmq_found *found = &wal->found;
    if (found->unsynced_count == 0)
        return 0;
    const int result = header_was_synced(found) ? 0 : write_header(wal, &found->cursor.file);
    const int rc = sync_kept(wal, result != 0 ? result : write_frames_again(wal), err);
    if (rc == 0)
        found->unsynced_count = 0;
    return rc;
}

LMQ_UNLOCKED static int go_on(struct lmq_wal *wal, bool mends_header, struct libmq_error *err)
{
    const struct lmq_found *found = &wal->found;
    const struct lmq_wal_header *file = &found->cursor.file;
    const bool writes_header = mends_header || !header_was_synced(found);
    const int was_cut = cut_again(wal);
    int result = was_cut >= 0 && writes_header ? write_header(wal, file) : LMQ_MIN(was_cut, 0);
    if (result == 0)
        result = write_frames_again(wal);
    for (size_t i = 0; i < found->fault_count; i++) {
        keep_aside(wal, &found->faults[i]);
        if (result == 0 && is_torn(&found->faults[i]))
            result = cut(wal, &found->faults[i]);
    }
    if (was_cut == 0 && !writes_header && found->unsynced_count == 0 && found->fault_count == 0)
        return 0;
    return sync_kept(wal, result, err);
}

/* Describes the last frame from what the replay has found. */
static void summarize_last(const struct lmq_found *found, struct lmq_buffer *summary)
{
    const int64_t lsn = found->cursor.lsn - 1;
    struct lmq_wal_encoder encoder = {0};
    for (size_t i = 0; i < found->change_count; i++)
        if (found->changes[i].lsn == lsn)
            lmq_wal_put_change(&encoder, &found->changes[i].entry);
    for (size_t i = 0; i < found->tail_count; i++)
        if (found->tails[i]->lsn == lsn)
            lmq_wal_put_reached(&encoder, &found->tails[i]->identity,
                                found->tails[i]->tail.ends.end);
    *summary = encoder.out;
}

/* ---- Making a new log ---- */

/* The first checkpoint makes the names of the files durable. */
LMQ_UNLOCKED static int begin_log(struct lmq_wal *wal, const struct lmq_id *store,
                                  struct lmq_wal_cursor *cursor, struct libmq_error *err)
{
    struct lmq_io *io = wal->io;
    struct lmq_wal_header header = {.store = *store, .first_lsn = 1};
    int result = io->random(io, &header.salt, sizeof header.salt);
    for (int64_t i = 0; result == 0 && i < LMQ_WAL_FILES; i++)
        result = lmq_wal_erase(wal, i);
    if (result == 0)
        result = write_header(wal, &header);
    for (int64_t i = 0; result == 0 && i < LMQ_WAL_FILES; i++)
        result = io->sync(io, lmq_wal_fd(wal, i), LMQ_SYNC_WAL_FILE);
    *cursor = lmq_wal_cursor_at_start(&header);
    return lmq_io_check(result, "write", lmq_wal_path(0).text, err);
}

/* A replica that may have lost frames must not pass for the one that had them. */
static int hand_over_replica(struct lmq_wal *wal, struct lmq_wal_start *start,
                             struct libmq_error *err)
{
    struct lmq_found *found = &wal->found;
    start->replica = found->replica;
    start->updates = found->updates;
    found->replica = (struct lmq_replica){0};
    found->updates = (struct lmq_updates){0};
    return start->is_new || start->is_damaged ? lmq_replica_rename(wal->io, &start->replica, err)
                                              : 0;
}

int lmq_wal_start(struct lmq_wal *wal, const struct lmq_id *store, struct lmq_wal_start *start,
                  struct libmq_error *err)
{
    struct lmq_found *found = &wal->found;
    lmq_wal_lock(wal);
    const bool is_mended = found->has_log && has_bad_file(wal);
    *start = (struct lmq_wal_start){
        .cursor = found->cursor,
        .replayed_from = found->replayed_from,
        .has_summary = !found->replica.has_role &&
                       found->cursor.lsn > LMQ_MAX(found->replayed_from.lsn, found->lost_lsn + 1),
        .is_new = !found->has_log,
        .has_older_file = found->has_older_file,
        .is_damaged = is_mended || found->lost_lsn > 0 || found->checkpoint_fault.code != 0,
    };
    if (start->has_summary)
        summarize_last(found, &start->summary);
    int rc = start->summary.failed ? lmq_fail_memory(err) : lmq_wal_create_files(wal, err);
    if (rc == 0 && is_mended)
        rc = lmq_directory_sync(wal->io, ".", LMQ_SYNC_REPAIRED, err);
    if (rc == 0)
        rc =
            start->is_new ? begin_log(wal, store, &start->cursor, err) : go_on(wal, is_mended, err);
    const int renamed = hand_over_replica(wal, start, rc == 0 ? err : NULL);
    rc = rc != 0 ? rc : renamed;
    lmq_found_clear(found);
    wal->is_format1 = false;
    lmq_wal_unlock(wal);
    return rc;
}
