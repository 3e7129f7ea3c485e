/* Times, as people type them. */
#ifndef MQCTL_MOMENT_H
#define MQCTL_MOMENT_H

#include "report.h"

#include <time.h>

int64_t clock_ms(clockid_t clock);

/* Says what else a bare number of milliseconds since 1970 may mean, or returns NULL if nothing. */
const char *moment_doubt(int64_t epoch_ms);

/* The same for the time at which a record's headers make a job due. */
const char *moment_doubt_due(const struct libmq_header *headers, size_t count);

/* Takes ISO 8601, an age such as "15m", or milliseconds since 1970, and gives the last of these.
 * What could mean two times, or none, is refused. */
enum status moment_parse(const char *text, int64_t *epoch_ms);

/* Takes a length of time such as "90s" or "1h30m". Leaves *ms alone if `text` is NULL. */
enum status duration_parse(const char *flag, const char *text, int64_t *ms);

#endif
