/* Reads every byte of one segment, and divides it into stretches that are intact or damaged. */
#ifndef LMQ_ADMIN_SURVEY_H
#define LMQ_ADMIN_SURVEY_H

#include "admin/admin.h"
#include "store/store.h"

enum lmq_condition {
    LMQ_INTACT,
    LMQ_DAMAGED,   /* it may lack bytes, or offsets, but not both */
    LMQ_BAD_HEADER /* one batch, sound but for the bytes that its CRC leaves out */
};

struct lmq_stretch {
    enum lmq_condition condition;
    struct lmq_mark from;
    struct lmq_mark to;
};

struct lmq_survey {
    struct lmq_log *log;
    struct lmq_segment *segment;
    struct lmq_path path;
    int fd; /* negative if the file is missing */
    int64_t size;
    bool is_last;
    int64_t end_offset;
    struct lmq_buffer window;

    /* The stretches cover all the offsets. They also cover the whole file, except for a last
     * segment's tail. */
    struct lmq_stretch *stretches;
    size_t count;
    size_t capacity;
    bool has_damage;
    bool has_tail;           /* of an unfinished write, past the last segment's end */
    const char *index_fault; /* or NULL; a missing index is no fault */
    bool has_index;
};

/* Surveys the log's segment with this number. Close the survey even if this fails. */
LMQ_UNLOCKED int lmq_survey_open(struct lmq_survey *survey, struct lmq_log *log, size_t number,
                                 struct lmq_meter *meter, struct libmq_error *err);
void lmq_survey_close(struct lmq_survey *survey);

/* Looks inside the damaged stretches for batches that readers have to give up on. */
int lmq_survey_refine(struct lmq_survey *survey, struct libmq_error *err);

/* Adds a stretch to the survey. Returns false if there is no memory. */
bool lmq_survey_add(struct lmq_survey *survey, enum lmq_condition condition, struct lmq_mark from,
                    struct lmq_mark to);

/* ---- rewrite.c ---- */

/* Replaces a finished segment with its intact batches, and empty ones for the offsets that are
 * lost. Damaged bytes go to the file that `aside` names. */
LMQ_UNLOCKED int lmq_segment_rewrite(struct lmq_survey *survey, const char *aside,
                                     struct libmq_error *err);

#endif
