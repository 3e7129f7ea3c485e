/* What dump prints, as text or as JSON. */
#ifndef MQCTL_LISTING_H
#define MQCTL_LISTING_H

#include "document.h"

struct listing {
    bool is_json;
    const char *path;
    bool has_items;  /* JSON has been printed for an earlier batch or failure */
    json_t *records; /* of the batch under way */
};

void listing_begin_file(struct listing *listing, const char *path);

/* For a file that can't be read, or not to its end. */
enum status listing_fail_file(struct listing *listing, const char *message);

void listing_begin_batch(struct listing *listing, const struct libmq_batch_info *batch);

void listing_add_record(struct listing *listing, const struct libmq_batch_info *batch,
                        const struct libmq_message *record);

/* `problem` says why records are left out, or is NULL. */
enum status listing_end_batch(struct listing *listing, const struct libmq_batch_info *batch,
                              const char *problem, bool is_damage);

void listing_end(const struct listing *listing);

#endif
