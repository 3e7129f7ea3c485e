/* A store on the real disk and a real back end, whose I/O a test can hold up and whose calendar it
 * can move. A process has one at a time. */
#ifndef TEST_SUPPORT_RIG_H
#define TEST_SUPPORT_RIG_H

#include <libmq.h>

struct libmq_store *rig_open(const struct libmq_store_options *options);

/* Between these two the I/O thread stands still, and no sync of records returns. */
void rig_stall(void);
void rig_resume(void);

void rig_advance_date(int64_t ms);

#endif
