/* Reads the journal's commits into the groups. A commit that is lost leaves an older one in force,
 * so a group may read records again, but never skips one that it has not committed. */
#include "format/commit.h"
#include "group/offsets.h"

#include <stdlib.h>

int lmq_commit_load(struct lmq_groups *groups, const struct libmq_message *message,
                    struct lmq_new_commit *loaded)
{
    char name[LIBMQ_MAX_GROUP_NAME + 1];
    struct lmq_commit commit;
    const int rc = lmq_commit_decode(message, name, &commit);
    if (rc != 0)
        return rc;
    char *metadata = commit.metadata.size ? calloc(1, commit.metadata.size + 1) : NULL;
    if (commit.metadata.size && !metadata)
        return LIBMQ_ENOMEM;
    struct lmq_share *share =
        lmq_groups_seat(groups, name, &(struct lmq_identity){commit.topic, commit.partition});
    if (!share) {
        free(metadata);
        return LIBMQ_ENOMEM;
    }
    if (metadata)
        memcpy(metadata, commit.metadata.data, commit.metadata.size);
    *loaded =
        (struct lmq_new_commit){share, commit.partition, commit.offset, commit.vouches, metadata};
    return 0;
}

int lmq_offsets_replay(struct lmq_offsets *offsets, const struct libmq_message *message)
{
    struct lmq_new_commit commit;
    const int rc = lmq_commit_load(&offsets->groups, message, &commit);
    if (rc == 0)
        lmq_seat_commit(&commit.share->seats[commit.partition], commit.offset, commit.vouches,
                        commit.metadata);
    return rc;
}

static void release_share(void *context, struct lmq_share *share)
{
    (void)context;
    lmq_share_release(share);
}

void lmq_offsets_end_replay(struct lmq_offsets *offsets)
{
    lmq_groups_visit(&offsets->groups, release_share, NULL);
}
