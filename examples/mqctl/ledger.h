/* What a group may commit: the records that are whole in a file, or that the reader of a pipe has
 * read.
 *
 * The consumer that reads is ahead of that, by a buffer or by damage that it has passed. So the
 * ledger chooses the offsets.
 * A NULL ledger stands for no group, and every call on it does nothing. */
#ifndef MQCTL_LEDGER_H
#define MQCTL_LEDGER_H

#include "output.h"

struct ledger;

/* `positions` are where reading starts, in order of partition. Unless they `were_sought`, one that
 * has metadata is a commit already, and is left as it is. */
enum status ledger_open(struct libmq_consumer *consumer, const struct libmq_position *positions,
                        bool were_sought, struct output *output, struct ledger **ledger);

void ledger_close(struct ledger *ledger);

/* Lets the partition's commit reach `offset` once all output so far has been written. */
void ledger_advance(struct ledger *ledger, int32_t partition, int64_t offset);

/* Makes later advances of the partition count for nothing. */
void ledger_hold(struct ledger *ledger, int32_t partition);

/* Flushes the output, and commits as far as that got. */
enum status ledger_commit(struct ledger *ledger);

#endif
