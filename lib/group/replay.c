/* Reads the offsets log into the groups. A commit that is lost leaves an older one in force, so a
 * group may read records again, but never skips one that it has not committed. */
#include "format/commit.h"
#include "format/decoder.h"
#include "group/offsets.h"
#include "log/load.h"

#include <inttypes.h>
#include <stdlib.h>

static int apply(struct lmq_groups *groups, const struct libmq_message *message,
                 struct libmq_error *err)
{
    char name[LIBMQ_MAX_GROUP_NAME + 1];
    struct lmq_commit commit;
    const int rc = lmq_commit_decode(message, name, &commit);
    if (rc != 0) {
        lmq_error_set(err, rc, LMQ_OFFSETS_TOPIC "-0: record %" PRId64 " %s", message->offset,
                      rc == LIBMQ_ECORRUPT ? "is malformed" : "needs a newer libmq");
        lmq_error_range(err, message->offset, message->offset + 1);
        return rc;
    }
    struct lmq_group *group = lmq_group_get(groups, name);
    struct lmq_share *share = group ? lmq_share_get(group, &commit.topic) : NULL;
    char *metadata = commit.metadata.size ? calloc(1, commit.metadata.size + 1) : NULL;
    const bool has_room = share && lmq_share_reserve(share, commit.partition + 1) &&
                          (metadata || !commit.metadata.size);
    if (metadata)
        memcpy(metadata, commit.metadata.data, commit.metadata.size);
    if (has_room)
        lmq_seat_commit(&share->seats[commit.partition], commit.offset, commit.vouches, metadata);
    else
        free(metadata);
    if (!share && group)
        lmq_group_release(group);
    return has_room ? 0 : lmq_fail_memory(err);
}

static void release_share(void *context, struct lmq_share *share)
{
    (void)context;
    lmq_share_release(share);
}

static int replay_run(struct lmq_offsets *offsets, struct lmq_buffer *window,
                      struct libmq_error *err)
{
    struct lmq_run run;
    int rc = lmq_log_read(offsets->log, offsets->replayed, &offsets->place, window, &run, err);
    if (rc != 0)
        return rc;
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    enum lmq_decoded result = LMQ_DECODED_END;
    lmq_decoder_start(&decoder, run.data, run.size, offsets->replayed);
    lmq_lock(offsets->log->engine);
    while (rc == 0 && (result = lmq_decoder_next(&decoder, &message)) == LMQ_DECODED_MESSAGE) {
        rc = apply(&offsets->groups, &message, err);
        lmq_decoder_forget(&decoder);
    }
    lmq_unlock(offsets->log->engine);
    if (rc == 0 && result != LMQ_DECODED_END)
        rc = lmq_decoder_fail(&decoder, result, err);
    if (rc == 0)
        offsets->replayed = decoder.offset;
    lmq_decoder_free(&decoder);
    return rc;
}

/* Returns whether there is more. */
static bool catch_up(struct lmq_offsets *offsets)
{
    const struct lmq_log *log = offsets->log;
    lmq_lock(log->engine);
    /* A deletion that it has yet to read may be gone. All that still holds will come again. */
    if (log->upkeep.purged_end != offsets->purged_end &&
        offsets->replayed < log->upkeep.purged_end) {
        lmq_groups_clear(&offsets->groups);
        offsets->replayed = 0;
    }
    offsets->purged_end = log->upkeep.purged_end;
    offsets->replayed = LMQ_MAX(offsets->replayed, log->start);
    const bool more = lmq_log_readable(log) && offsets->replayed < log->visible.offset;
    lmq_unlock(log->engine);
    return more;
}

static void pass_damage(struct lmq_offsets *offsets, const struct libmq_error *failure)
{
    struct libmq_finding finding = lmq_finding(LIBMQ_FOUND_LOST_RECORDS, LMQ_OFFSETS_TOPIC, 0);
    finding.first_offset = failure->first_offset;
    finding.end_offset = failure->end_offset;
    lmq_report(offsets->log->engine, finding,
               LMQ_OFFSETS_TOPIC "-0: commits %" PRId64 "-%" PRId64
                                 " can't be read, so groups may get some records again",
               failure->first_offset, failure->end_offset - 1);
    offsets->replayed = LMQ_MAX(failure->end_offset, offsets->replayed + 1);
}

int lmq_offsets_replay(struct lmq_offsets *offsets, struct libmq_error *err)
{
    struct lmq_buffer window = {0};
    struct libmq_error failure;
    int rc = 0;
    while ((rc == 0 || rc == LIBMQ_ECORRUPT) && catch_up(offsets))
        if ((rc = replay_run(offsets, &window, &failure)) == LIBMQ_ECORRUPT)
            pass_damage(offsets, &failure);
    lmq_buffer_free(&window);
    lmq_lock(offsets->log->engine);
    lmq_groups_visit(&offsets->groups, release_share, NULL);
    lmq_unlock(offsets->log->engine);
    return rc == 0 || rc == LIBMQ_ECORRUPT ? 0 : lmq_error_copy(err, &failure);
}
