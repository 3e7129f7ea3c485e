/* Kafka's record batches, where mqctl must change them itself. Each has been verified. */
#ifndef MQCTL_BATCH_H
#define MQCTL_BATCH_H

#include "output.h"

struct batch {
    unsigned char *data;
    size_t size;
    int64_t first_offset;
    int64_t end_offset;
    int64_t records;
};

/* Reads the header at `data`. */
struct batch batch_at(unsigned char *data);

/* Writes the batch's records from offset `first` to just before `end`, and sets batch->records to
 * their number. A batch that lies within that range is written as it is stored, but without its
 * transaction: with no marker, it would pass for unfinished. Any other is encoded anew. */
enum status batch_write(struct batch *batch, int64_t first, int64_t end, struct output *output);

#endif
