/* A walk over the batches of one segment file. Batches tile a partition's offsets, and their
 * leader epoch is 0, so the bytes that Kafka's CRC leaves out are checked too. Nothing here locks.
 * Calls return 1 for yes, 0 for no, or a negative errno. */
#ifndef LMQ_LOG_SCAN_H
#define LMQ_LOG_SCAN_H

#include "format/batch.h"
#include "format/partition.h"
#include "io/io.h"

/* Four full batches: few system calls, and still inside the processor's cache. */
#define LMQ_SCAN_WINDOW (256 * LMQ_KIB)

struct lmq_scan {
    struct lmq_io *io;
    int fd;
    struct lmq_mark at;  /* where the next batch should start */
    struct lmq_mark end; /* no batch goes past its offset or its position */
    struct lmq_buffer *window;
    int64_t window_position;
    bool lenient; /* for a file that may be Kafka's: any offsets and epochs will do */

    int64_t stamped_end; /* of the last batch passed that had a producer id, or 0 */

    /* The batch that was last passed. Its bytes last until the next read. */
    struct lmq_batch batch;
    const uint8_t *data;
};

void lmq_scan_start(struct lmq_scan *scan, struct lmq_io *io, int fd, struct lmq_buffer *window,
                    struct lmq_mark at, struct lmq_mark end);

/* Passes the next batch if it is whole and intact. "No" before `end` means damage. */
int lmq_scan_next(struct lmq_scan *scan);

/* The same without reading, so that earlier batches stay in the window. */
bool lmq_scan_next_in_window(struct lmq_scan *scan);

/* Passes the next batch on the word of its header, reading nothing else. */
int lmq_scan_hop(struct lmq_scan *scan);

/* Whether there is nothing but zeros from here to the end. */
int lmq_scan_is_at_padding(struct lmq_scan *scan);

/* Moves from damage to the first batch that surely follows it; `anchor` if none does sooner. The
 * anchor is a boundary that is known to be true. */
int lmq_scan_resume(struct lmq_scan *scan, struct lmq_mark anchor);

/* Passes all from here to `end` if that is one batch, which is spoiled only outside its checksum.
 * It is mended in the window, so the scan must be started anew. */
int lmq_scan_mend(struct lmq_scan *scan);

/* With no anchor to trust: moves to the next intact batch that starts at `last_offset` at most. */
int lmq_scan_salvage(struct lmq_scan *scan, int64_t last_offset);

/* The same, trusting nothing of the damaged header, and looking from `position` on. */
int lmq_scan_search(struct lmq_scan *scan, int64_t position, int64_t last_offset);

#endif
