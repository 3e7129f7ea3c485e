#include "search.h"

#include "../../mqctl/moment.h"

#include <string.h>
#include <sys/param.h>

#define SEARCH_MS 100
/* A window grows while it holds less than the first, and is tried again smaller past the second. */
#define SMALL_WINDOW_BYTES ((size_t)1 << 20)
#define MAX_WINDOW_BYTES ((size_t)32 << 20)
#define MAX_WINDOW (INT64_C(1) << 40)
/* The records of one page may have this much in all. */
#define MAX_PAGE_BYTES ((size_t)64 << 20)
/* What a record counts as, beside its key and value. */
#define RECORD_BYTES 32
#define MAX_DAMAGE_MESSAGES 10

/* ---- Reading ---- */

struct cursor {
    struct search *search;
    struct libmq_consumer *consumer;
    int32_t partition;
    int64_t next;
};

/* The host may have removed the records meanwhile. */
static int seek(struct cursor *cursor, int64_t offset, struct libmq_error *err)
{
    const char *topic = cursor->search->topic;
    struct libmq_error failure;
    int rc = libmq_seek(cursor->consumer, topic, cursor->partition, offset, &failure);
    cursor->next = offset;
    if (rc == LIBMQ_ERANGE)
        return libmq_seek(cursor->consumer, topic, cursor->partition,
                          offset < failure.first_offset ? LIBMQ_OFFSET_START : LIBMQ_OFFSET_END,
                          err);
    if (rc != 0)
        *err = failure;
    return rc;
}

static int open_cursor(struct cursor *cursor, int64_t offset, struct libmq_error *err)
{
    int rc = libmq_consumer_open(cursor->search->store, NULL, &cursor->consumer, err);
    if (rc == 0)
        rc = libmq_assign(cursor->consumer, cursor->search->topic, cursor->partition, err);
    return rc != 0 ? rc : seek(cursor, offset, err);
}

static void note_damage(json_t *damage, const char *message)
{
    json_t *text = document_message(message);
    const size_t count = json_array_size(damage);
    if (count < MAX_DAMAGE_MESSAGES && !json_equal(text, json_array_get(damage, count - 1)))
        json_array_append(damage, text);
    json_decref(text);
}

/* Gives the next record before `end`, or NULL. It steps over damage. */
static int read_next(struct cursor *cursor, int64_t end, const struct libmq_message **message,
                     struct libmq_error *err)
{
    struct libmq_error failure;
    int rc = 0;
    while (rc == 0 && cursor->next < end) {
        rc = libmq_poll(cursor->consumer, 0, message, &failure);
        if (rc == 0 && (cursor->next = (*message)->offset + 1) <= end)
            return 0;
        if (rc == LIBMQ_ECORRUPT && failure.end_offset > cursor->next) {
            if (failure.first_offset < end)
                note_damage(cursor->search->damage, failure.message);
            rc = seek(cursor, failure.end_offset, &failure);
        }
        rc = rc == LIBMQ_ELOST ? 0 : rc;
    }
    *message = NULL;
    if (rc == 0 || rc == LIBMQ_ETIMEDOUT)
        return 0;
    *err = failure;
    return rc;
}

/* ---- Matching ---- */

static bool contains(struct libmq_bytes bytes, struct libmq_bytes text)
{
    return bytes.size >= text.size && memmem(bytes.data, bytes.size, text.data, text.size);
}

static bool matches(const struct search *search, const struct libmq_message *message)
{
    const struct libmq_bytes key = search->key;
    if (key.data && (message->key.size != key.size || !contains(message->key, key)))
        return false;
    bool has_text = !search->text.data || contains(message->value, search->text) ||
                    contains(message->key, search->text);
    for (size_t i = 0; !has_text && i < message->header_count; i++)
        has_text = contains(message->headers[i].value, search->text);
    return has_text;
}

static size_t size_of(const struct libmq_message *message)
{
    size_t size = RECORD_BYTES + message->key.size + message->value.size;
    for (size_t i = 0; i < message->header_count; i++)
        size += message->headers[i].name.size + message->headers[i].value.size;
    return size;
}

/* What one window holds. Going back, only its last matches count, so they are kept in a ring. */
struct window {
    int64_t first;
    int64_t end;
    int64_t records;
    size_t bytes;
    size_t wanted;
    size_t found;
    struct match ring[MAX_FOUND];
};

static int read_window(struct search *search, int32_t partition, struct window *window,
                       struct libmq_error *err)
{
    struct cursor cursor = {.search = search, .partition = partition};
    const struct libmq_message *message;
    int rc = open_cursor(&cursor, window->first, err);
    while (rc == 0 && window->bytes <= MAX_WINDOW_BYTES &&
           (search->goes_back || window->found < window->wanted) &&
           (rc = read_next(&cursor, window->end, &message, err)) == 0 && message) {
        window->records++;
        window->bytes += size_of(message);
        if (matches(search, message))
            window->ring[window->found++ % window->wanted] =
                (struct match){message->offset, message->timestamp, size_of(message)};
    }
    libmq_consumer_close(cursor.consumer, NULL);
    return rc;
}

static int advance(struct search *search, struct lane *lane, struct libmq_error *err)
{
    const int64_t length =
        MIN(lane->window, search->goes_back ? lane->at - lane->stop : lane->stop - lane->at);
    struct window window = {.first = search->goes_back ? lane->at - length : lane->at,
                            .wanted = search->limit - lane->count};
    window.end = window.first + length;
    const int rc = read_window(search, lane->partition, &window, err);
    if (window.bytes > MAX_WINDOW_BYTES && length > 1) {
        lane->window = MAX(MIN(window.records, length) / 2, 1);
        return rc;
    }
    search->examined += window.records;
    for (size_t i = 0; i < MIN(window.found, window.wanted); i++)
        lane->matches[lane->count++] =
            window.ring[(search->goes_back ? window.found - 1 - i : i) % window.wanted];
    lane->at = search->goes_back ? window.first : window.end;
    if (lane->count == search->limit)
        lane->at = lane->matches[lane->count - 1].offset + !search->goes_back;
    if (window.bytes < SMALL_WINDOW_BYTES)
        lane->window = MIN(4 * lane->window, MAX_WINDOW);
    return rc;
}

static int gather(struct search *search, struct libmq_error *err)
{
    const int64_t deadline = clock_ms(CLOCK_MONOTONIC) + SEARCH_MS;
    bool has_moved = false;
    int rc = 0;
    for (size_t i = 0; i < search->lane_count; i++)
        search->lanes[i].window = (int64_t)search->limit;
    for (size_t i = 0, idle = 0; rc == 0 && idle < search->lane_count &&
                                 (!has_moved || clock_ms(CLOCK_MONOTONIC) < deadline);
         i = (i + 1) % search->lane_count) {
        struct lane *lane = &search->lanes[i];
        const int64_t before = lane->at;
        idle = lane->at == lane->stop || lane->count == search->limit ? idle + 1 : 0;
        if (idle == 0)
            rc = advance(search, lane, err);
        has_moved |= lane->at != before;
    }
    return rc;
}

/* ---- Merging ---- */

static struct lane *next_lane(struct search *search)
{
    struct lane *best = NULL;
    for (struct lane *lane = search->lanes; lane < search->lanes + search->lane_count; lane++) {
        if (lane->taken == lane->count)
            continue;
        const int64_t own = lane->matches[lane->taken].timestamp;
        const int64_t other = best ? best->matches[best->taken].timestamp : 0;
        if (!best || (search->goes_back ? own > other : own < other))
            best = lane;
    }
    return best;
}

/* A record that has been removed since it matched is left out. */
static int fetch(struct cursor *cursor, int32_t partition, int64_t offset,
                 const struct libmq_message **message, struct libmq_error *err)
{
    int rc = 0;
    if (!cursor->consumer || cursor->partition != partition) {
        libmq_consumer_close(cursor->consumer, NULL);
        cursor->partition = partition;
        rc = open_cursor(cursor, offset, err);
    } else if (cursor->next != offset) {
        rc = seek(cursor, offset, err);
    }
    return rc != 0 ? rc : read_next(cursor, offset + 1, message, err);
}

int search_run(struct search *search, take_fn *take, void *context, struct libmq_error *err)
{
    struct cursor cursor = {.search = search};
    struct lane *lane;
    int rc = gather(search, err);
    for (size_t count = 0, bytes = 0;
         rc == 0 && count < search->limit && bytes < MAX_PAGE_BYTES && (lane = next_lane(search));
         count++) {
        const struct match *match = &lane->matches[lane->taken++];
        const struct libmq_message *message;
        bytes += match->size;
        if ((rc = fetch(&cursor, lane->partition, match->offset, &message, err)) == 0 && message)
            take(context, message);
    }
    libmq_consumer_close(cursor.consumer, NULL);
    for (lane = search->lanes; lane < search->lanes + search->lane_count; lane++)
        if (lane->taken < lane->count)
            lane->at = lane->matches[lane->taken].offset + search->goes_back;
    return rc;
}
