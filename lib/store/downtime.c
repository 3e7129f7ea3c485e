/* How much of the time for which a store was closed counts towards the age of its records.
 *
 * Only the calendar can say how long that was, and a calendar that is wrong would expire every
 * record. So a long downtime does not count, and the records go on ageing from where they were.
 *
 * A store that is opened only once a month would then keep its records for good. So when one long
 * downtime follows another, and the calendar has not gone back in between, the second counts for as
 * long as the first lasted. A small file remembers the first. If it is lost, records stay longer.
 */
#include "store/private.h"

#include <inttypes.h>

#define DOWNTIME_NAME "libmq.downtime"
#define MAX_FILE_BYTES 64

/* The length of the last long downtime, if the store has seen little time pass since; else 0. */
static int64_t last_downtime_ms(const struct libmq_store *store)
{
    struct lmq_buffer bytes = {0};
    struct lmq_downtime last;
    const bool is_recent =
        lmq_file_read(store->io, DOWNTIME_NAME, MAX_FILE_BYTES, &bytes, NULL) == 0 &&
        lmq_downtime_decode(bytes.data, bytes.size, &last, NULL) == 0 &&
        lmq_clock_now(store->runtime) - last.ended_ms <= LMQ_PLAUSIBLE_DOWNTIME_MS;
    lmq_buffer_free(&bytes);
    /* A calendar that was put right has taken the skew back to zero. */
    const int64_t uncounted_ms = LMQ_MAX(-lmq_catalogue_head(store->catalogue)->clock.skew_ms, 0);
    return is_recent ? LMQ_MIN(last.length_ms, uncounted_ms) : 0;
}

static void save_downtime(struct lmq_io *io, struct lmq_downtime downtime)
{
    struct lmq_buffer bytes = {0};
    const int fd = lmq_downtime_encode(&downtime, &bytes, NULL) == 0
                       ? io->open(io, DOWNTIME_NAME, LMQ_OPEN_REPLACE)
                       : -1;
    if (fd >= 0) {
        lmq_write_all(io, fd, bytes.data, bytes.size, 0);
        io->close(io, fd);
    }
    lmq_buffer_free(&bytes);
}

void lmq_store_count_downtime(struct libmq_store *store)
{
    struct lmq_runtime *runtime = store->runtime;
    const int64_t length_ms = lmq_clock_uncounted_ms(runtime);
    if (length_ms <= LMQ_PLAUSIBLE_DOWNTIME_MS) {
        lmq_clock_advance(runtime, length_ms);
        return;
    }
    const int64_t last_ms = last_downtime_ms(store);
    const int64_t counted_ms = LMQ_MIN(length_ms, last_ms);
    lmq_clock_advance(runtime, counted_ms);
    save_downtime(store->io, (struct lmq_downtime){lmq_clock_read(runtime).ms,
                                                   LMQ_MIN(length_ms, LMQ_MAX_CLOCK_MS)});
    if (length_ms - counted_ms <= LMQ_PLAUSIBLE_DOWNTIME_MS)
        return;
    lmq_lock(runtime);
    lmq_notice(runtime, LIBMQ_LOG_WARNING,
               "by the calendar, the store was closed for %" PRId64 " days; since the calendar may "
               "be wrong, %" PRId64 " of them do not count towards the age of its records",
               length_ms / LMQ_DAY_MS, (length_ms - counted_ms) / LMQ_DAY_MS);
    lmq_unlock(runtime);
}
