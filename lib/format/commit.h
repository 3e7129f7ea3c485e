/* A committed offset, as one record of the journal. The last record with a key holds. */
#ifndef LMQ_FORMAT_COMMIT_H
#define LMQ_FORMAT_COMMIT_H

#include "base/bytes.h"
#include "format/id.h"

#include <libmq.h>

/* In place of an offset: the group has subscribed to the topic, and has yet to commit. */
#define LMQ_ENROLMENT (-4)

struct lmq_commit {
    struct lmq_id topic;
    int32_t partition;
    int64_t offset; /* LIBMQ_OFFSET_NONE deletes the commit */
    bool is_synced; /* the records before `offset` were synced, so they can't be a torn tail */
    struct libmq_bytes metadata;
};

struct lmq_commit_record {
    struct libmq_record record; /* points into the two below */
    uint8_t key[1 + sizeof(struct lmq_id) + 4 + LIBMQ_MAX_GROUP_NAME];
    uint8_t value[8 + 1 + LIBMQ_MAX_METADATA];
};

void lmq_commit_encode(const char *group, const struct lmq_commit *commit,
                       struct lmq_commit_record *out);

/* Returns LIBMQ_ECORRUPT, or LIBMQ_EUNSUPPORTED for a kind of record from a later release. */
int lmq_commit_decode(const struct libmq_message *message, char group[LIBMQ_MAX_GROUP_NAME + 1],
                      struct lmq_commit *commit);

#endif
