/* A file of batches with no store's files around it, which may be a Kafka broker's. For dump and
 * import. */
#ifndef LMQ_ADMIN_FOREIGN_H
#define LMQ_ADMIN_FOREIGN_H

#include "store/store.h"

/* Starts a scan over the file as long as it is now. The caller closes scan->fd. */
int lmq_foreign_open(struct lmq_io *io, const char *path, struct lmq_buffer *window,
                     struct lmq_scan *scan, struct libmq_error *err);

/* Finds the start offset of the partition in whose directory the segment is. It is 0 for any other
 * file. */
int lmq_foreign_start(struct lmq_io *io, const char *path, int64_t *start, struct libmq_error *err);

enum lmq_anomaly_kind {
    LMQ_ANOMALY_DAMAGE,
    LMQ_ANOMALY_ZEROS,     /* to the end of the file */
    LMQ_ANOMALY_OLD_FORMAT /* messages of magic 0 or 1 */
};

/* An anomaly is what a scan has met in place of an intact batch. */
struct lmq_anomaly {
    enum lmq_anomaly_kind kind;
    const char *problem;
    int64_t end_position; /* unknown for damage */
    bool has_header;
    struct lmq_batch header;
};

/* Looks at what has stopped the scan. Returns 0 or a negative errno. */
int lmq_foreign_explain(struct lmq_scan *scan, struct lmq_anomaly *anomaly);

#endif
