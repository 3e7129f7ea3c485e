/* Finding a page of records in some partitions of a topic, with a bound on the work.
 *
 * Each partition is read in windows of offsets, which take turns. The matches are then merged by
 * their timestamps. A search that runs out of time gives what it has, and says where to go on. */
#ifndef WEB_SEARCH_H
#define WEB_SEARCH_H

#include "../request.h"

#define MAX_LANES 128
#define MAX_FOUND 200

struct match {
    int64_t offset;
    int64_t timestamp;
    size_t size;
};

/* One partition. The caller sets the first three. */
struct lane {
    int32_t partition;
    int64_t at;   /* going forwards, the next offset to read; going back, the one after that */
    int64_t stop; /* where `at` ends */
    int64_t window;
    size_t count;
    size_t taken;
    struct match matches[MAX_FOUND]; /* in the search's direction */
};

struct search {
    struct libmq_store *store;
    const char *topic;
    bool goes_back;
    struct libmq_bytes key;  /* that a record must have, or absent */
    struct libmq_bytes text; /* that its key, value or a header must contain, or absent */
    size_t limit;            /* 1 to MAX_FOUND */

    int64_t examined; /* records */
    json_t *damage;   /* an array, which gets a message for each range that can't be read */
    size_t lane_count;
    struct lane lanes[];
};

/* Gives each record of the page to `take`, in order, and leaves each lane's `at` where the next
 * page starts. */
typedef void take_fn(void *context, const struct libmq_message *message);
int search_run(struct search *search, take_fn *take, void *context, struct libmq_error *err);

#endif
