/* The end of a segment that a host is writing holds bytes that are no batch, and no damage. */
#ifndef MQCTL_TAIL_H
#define MQCTL_TAIL_H

#include <libmq.h>
#include <sys/stat.h>

/* Says what harmless thing the stretch is, or returns NULL. `before` is the file as it was just
 * before it was opened. */
const char *tail_explain(const char *path, const struct stat *before,
                         const struct libmq_batch_info *stretch);

#endif
