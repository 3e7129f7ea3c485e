/* Removal meets every way of reading, on real threads and real files. Each reader must get the
 * right bytes or a clear error.
 *
 * The topic has one producer, so a record's number is its offset, and its key follows from that. */
#include "support/host.h"
#include "support/query.h"
#include "support/random.h"

#include "base/bytes.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

#define VALUE_BYTES 1000
#define SLICE_BYTES (256 * LMQ_KIB)
#define ROUND_RECORDS 500
#define POLLED 64
/* The producer goes on for this long, and until each racer has got somewhere that often. */
#define LEAST_ROUNDS rounds(stride() > 1 ? 4 : 8, 20)
/* On a slow machine the log would else grow faster than a racer gets through it. */
#define MOST_ROUNDS (2 * LEAST_ROUNDS)
#define LEAST_TURNS 3

enum removal {
    BY_SIZE,
    BY_AGE,
    BY_DROPPING,
    BY_TRIMS,
    BY_COMPACTION,
    BY_CLEANS, /* compaction and retention, on a caller's thread */
    BY_DELETION,
    REMOVALS
};

struct racer {
    int (*turn)(struct racer *racer); /* returns 0 if it got anywhere */
    bool follows;                     /* on the read-only store */
    struct libmq_store *store;
    struct libmq_consumer *consumer;
    struct libmq_events *events;
    struct random random;
    int64_t next; /* the offset that the consumer is at, or -1 if it is not known */
    int file;     /* that slices are sent to */
    atomic_int turns;
    pthread_t thread;
};

static enum removal removal;
static int64_t keys = 300;
static int64_t segment_bytes = 128 * LMQ_KIB;
static atomic_long produced;
static atomic_bool is_ending;

static bool compacts(void)
{
    return removal == BY_COMPACTION || removal == BY_CLEANS;
}

static void create_topic(struct libmq_store *store)
{
    struct libmq_topic_options options = {.size = sizeof options, .segment_bytes = segment_bytes};
    if (removal == BY_SIZE || removal == BY_CLEANS)
        options.retention_bytes = LMQ_MIB;
    if (removal == BY_AGE)
        options.retention_ms = 20;
    if (removal == BY_DROPPING) {
        options.max_bytes = 2 * LMQ_MIB;
        options.when_full = LIBMQ_FULL_DROP_OLDEST;
        options.durability = LIBMQ_BUFFERED;
    }
    if (compacts())
        options.cleanup =
            removal == BY_CLEANS ? LIBMQ_CLEANUP_COMPACT_DELETE : LIBMQ_CLEANUP_COMPACT;
    OK(libmq_topic_create(store, "t", &options, ERR));
}

static void check_message(const struct libmq_message *message)
{
    const int64_t key = message->offset % keys;
    REQUIRE(number_of(message->value) == (uint64_t)message->offset);
    REQUIRE(message->timestamp == message->offset + 1);
    REQUIRE(message->key.size == sizeof key && memcmp(message->key.data, &key, sizeof key) == 0);
}

/* ---- Consumers ---- */

static int take_messages(struct racer *racer)
{
    const struct libmq_message *messages[POLLED];
    size_t count;
    const int rc = libmq_poll_many(racer->consumer, 5, messages, POLLED, &count, ERR);
    if (rc == LIBMQ_ELOST) {
        REQUIRE(removal != BY_COMPACTION && test_error.first_offset < test_error.end_offset);
        REQUIRE(racer->next < 0 || test_error.first_offset == racer->next ||
                (compacts() && test_error.first_offset > racer->next));
        racer->next = test_error.end_offset;
        return 0;
    }
    for (size_t i = 0; rc == 0 && i < count; i++) {
        check_message(messages[i]);
        REQUIRE(racer->next < 0 || messages[i]->offset == racer->next ||
                (compacts() && messages[i]->offset > racer->next));
        racer->next = messages[i]->offset + 1;
    }
    return rc;
}

/* It dawdles, so that it has a backlog to read ahead in, and is overtaken. */
static int consume(struct racer *racer)
{
    usleep((useconds_t)random_below(&racer->random, 2000));
    if (removal != BY_DELETION)
        return take_messages(racer);
    /* Each turn starts afresh, since the topic may be another by now. */
    libmq_unsubscribe(racer->consumer, "t", NULL);
    racer->next = 0;
    int rc = libmq_assign(racer->consumer, "t", 0, ERR);
    for (int polls = 0; rc == 0 && polls < 8; polls++)
        rc = take_messages(racer);
    return rc;
}

static int seek_by_time(struct racer *racer)
{
    const int64_t offset = produced - (int64_t)random_below(&racer->random, 1500);
    int64_t found;
    int rc = libmq_offset_at_time(racer->store, "t", 0, LMQ_MAX(offset, 0) + 1, &found, ERR);
    if (rc != 0 || removal == BY_DELETION)
        return rc;
    REQUIRE(found >= offset);
    if ((rc = libmq_seek_time(racer->consumer, "t", 0, LMQ_MAX(offset, 0) + 1, ERR)) != 0)
        return rc;
    racer->next = -1;
    rc = consume(racer);
    REQUIRE(rc != 0 || racer->next > offset);
    return rc;
}

/* ---- Slices ---- */

static int check_sent(const struct racer *racer, const struct libmq_slice_info *info)
{
    static _Thread_local uint8_t bytes[SLICE_BYTES];
    struct libmq_reader *reader;
    const struct libmq_message *message;
    const ssize_t size = pread(racer->file, bytes, sizeof bytes, 0);
    int64_t next = -1;
    int rc;
    REQUIRE(size == (ssize_t)info->bytes);
    OK(libmq_reader_open(NULL, &reader, ERR));
    OK(libmq_reader_feed(reader, bytes, (size_t)size, ERR));
    for (; (rc = libmq_reader_next(reader, &message, ERR)) == 0; next = message->offset + 1) {
        check_message(message);
        REQUIRE(compacts() || message->offset == next || next < 0);
        REQUIRE(message->offset >= info->first_offset && message->offset < info->end_offset);
    }
    FAILS(LIBMQ_EAGAIN, rc);
    REQUIRE(libmq_reader_pending(reader) == 0);
    REQUIRE(compacts() || next == info->end_offset);
    libmq_reader_close(reader);
    return 0;
}

/* The pause gives the file time to be deleted under the slice. */
static int send_and_close(struct racer *racer, struct libmq_slice *slice)
{
    usleep((useconds_t)random_below(&racer->random, 3000));
    REQUIRE(ftruncate(racer->file, 0) == 0 && lseek(racer->file, 0, SEEK_SET) == 0);
    int rc = libmq_slice_send(slice, racer->file, ERR);
    if (rc == 0)
        rc = check_sent(racer, libmq_slice_describe(slice));
    libmq_slice_close(slice);
    return rc;
}

static struct libmq_slice_options any_slice_options(struct racer *racer)
{
    return *SLICE_OPTIONS(.verify = random_one_in(&racer->random, 2),
                          .read_ahead = random_one_in(&racer->random, 2), .max_bytes = SLICE_BYTES);
}

static int send_slice(struct racer *racer)
{
    const struct libmq_slice_options options = any_slice_options(racer);
    struct libmq_slice *slice;
    const int rc =
        libmq_slice_open(racer->store, "t", 0, LIBMQ_OFFSET_START, 5, &options, &slice, ERR);
    return rc != 0 ? rc : send_and_close(racer, slice);
}

static int request_slice(struct racer *racer)
{
    const struct libmq_slice_options options = any_slice_options(racer);
    struct pollfd ready = {.fd = libmq_events_fd(racer->events), .events = POLLIN};
    const struct libmq_event *event;
    int rc = libmq_request_slice(racer->events, "t", 0, LIBMQ_OFFSET_START, &options, 0, NULL, ERR);
    if (rc != 0)
        return rc;
    REQUIRE(poll(&ready, 1, -1) == 1);
    if ((rc = libmq_events_next(racer->events, &event, ERR)) != 0)
        return rc;
    if (event->kind == LIBMQ_EVENT_CLOSED)
        return LIBMQ_ECLOSED;
    if (event->status != 0)
        test_error = *event->error;
    return event->status != 0 ? event->status : send_and_close(racer, event->slice);
}

/* ---- Verify and backup ---- */

static void assert_sound(const char *path)
{
    struct libmq_finding *findings;
    OK(libmq_verify(path, NULL, &findings, ERR));
    for (const struct libmq_finding *finding = findings; finding; finding = finding->next)
        if (finding->damage)
            test_fail(__FILE__, __LINE__, "%s: %s", path, finding->message);
    libmq_free(findings);
}

static int verify(struct racer *racer)
{
    usleep((useconds_t)random_below(&racer->random, 20000));
    assert_sound("store");
    return 0;
}

/* Compaction must have left the last `keys` records, since each is the latest of its key. */
static void check_topic(struct libmq_store *store, int64_t least_end)
{
    const struct libmq_partition_info info = partition_of(store, "t", 0);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const struct libmq_message *message;
    int64_t count = 0;
    int64_t recent = 0;
    for (int rc; (rc = libmq_poll(consumer, 0, &message, ERR)) != LIBMQ_ETIMEDOUT; count++) {
        OK(rc);
        check_message(message);
        recent += message->offset >= info.end_offset - keys;
    }
    OK(libmq_consumer_close(consumer, ERR));
    REQUIRE(info.end_offset >= least_end && count == info.records);
    REQUIRE(recent == LMQ_MIN(keys, info.end_offset - info.start_offset));
    REQUIRE(compacts() || count == info.end_offset - info.start_offset);
}

static void check_store(const char *path, int64_t least_end)
{
    struct libmq_store *store;
    struct libmq_topic_info *topics;
    assert_sound(path);
    OK(libmq_open(path, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &store, ERR));
    OK(libmq_topic_list(store, &topics, ERR));
    REQUIRE(topics || removal == BY_DELETION);
    if (topics)
        check_topic(store, removal == BY_DELETION ? 0 : least_end);
    libmq_free(topics);
    OK(libmq_close(store, ERR));
}

static int back_up(struct racer *racer)
{
    char path[32];
    usleep((useconds_t)random_below(&racer->random, 20000));
    const int64_t acknowledged = produced;
    snprintf(path, sizeof path, "copy-%d", racer->turns);
    OK(libmq_backup("store", path, NULL, ERR));
    check_store(path, acknowledged);
    return 0;
}

/* ---- The race ---- */

static int remove_records(struct racer *racer)
{
    usleep(2000);
    if (removal == BY_TRIMS)
        return libmq_trim(racer->store, "t", 0,
                          LMQ_MAX(produced - (int64_t)random_below(&racer->random, 1500), 0), ERR);
    return removal == BY_CLEANS ? libmq_clean(racer->store, NULL, ERR) : 0;
}

static bool is_clear_error(int rc)
{
    return rc == LIBMQ_ETIMEDOUT || (rc == LIBMQ_ENOTOPIC && removal == BY_DELETION) ||
           (rc == LIBMQ_ERANGE && removal != BY_COMPACTION && removal != BY_DELETION);
}

static void *race(void *argument)
{
    struct racer *racer = argument;
    for (int rc; !is_ending && (rc = racer->turn(racer)) != LIBMQ_ECLOSED;) {
        OK(is_clear_error(rc) ? 0 : rc);
        racer->turns += rc == 0;
    }
    return NULL;
}

static void start_racer(struct racer *racer, struct libmq_store *store, uint64_t seed)
{
    racer->store = store;
    racer->random = (struct random){seed};
    racer->next = -1;
    REQUIRE((racer->file = memfd_create("slices", MFD_CLOEXEC)) >= 0);
    OK(libmq_consumer_open(store, NULL, &racer->consumer, ERR));
    OK(libmq_assign(racer->consumer, "t", 0, ERR));
    if (racer->turn == request_slice)
        OK(libmq_events_open(store, &racer->events, ERR));
    racer->thread = start_thread(race, racer);
}

static void finish_racer(const struct racer *racer)
{
    join_thread(racer->thread);
    OK(libmq_consumer_close(racer->consumer, ERR));
    OK(libmq_events_close(racer->events, ERR));
    REQUIRE(close(racer->file) == 0);
}

static void produce_round(struct libmq_store *store)
{
    const int64_t first = produced;
    struct libmq_producer *producer = open_producer(store);
    for (int64_t offset = first; offset < first + ROUND_RECORDS; offset++) {
        uint8_t value[VALUE_BYTES];
        const int64_t key = offset % keys;
        numbered_value((uint64_t)offset, value, sizeof value);
        OK(libmq_produce(producer, "t", 0,
                         &(struct libmq_record){.key = {&key, sizeof key},
                                                .value = {value, sizeof value},
                                                .timestamp = offset + 1},
                         ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    produced = first + ROUND_RECORDS;
}

static bool all_have_raced(const struct racer *racers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (racers[i].turns < LEAST_TURNS)
            return false;
    return true;
}

static void run_race(struct racer *racers, size_t count, enum libmq_backend backend)
{
    struct libmq_store *store = open_store(backend);
    create_topic(store);
    struct libmq_store *follower = open_read_only();
    /* Turns on a log that is yet to fill would be too easy. */
    while (produced < 2 * keys)
        produce_round(store);
    for (size_t i = 0; i < count; i++)
        start_racer(&racers[i], racers[i].follows ? follower : store, i);

    for (int round = 0;
         round < LEAST_ROUNDS || (round < MOST_ROUNDS && !all_have_raced(racers, count)); round++) {
        if (removal == BY_DELETION && round % 3 == 2) {
            OK(libmq_topic_delete(store, "t", ERR));
            produced = 0;
            create_topic(store);
        }
        produce_round(store);
    }
    AWAIT(all_have_raced(racers, count));
    AWAIT(removal == BY_DELETION || metric_sum(store, "store_removed_records") > 0);
    OK(libmq_close(store, ERR));
    OK(libmq_close(follower, ERR));
    is_ending = true;
    for (size_t i = 0; i < count; i++)
        finish_racer(&racers[i]);
    check_store("store", produced);
}

LOOP_TEST(every_reader_beside_every_removal_gets_right_bytes_until_the_store_closes, 2 * REMOVALS)
{
    struct racer racers[] = {
        {.turn = consume},       {.turn = consume, .follows = true},
        {.turn = seek_by_time},  {.turn = seek_by_time, .follows = true},
        {.turn = send_slice},    {.turn = send_slice, .follows = true},
        {.turn = request_slice}, {.turn = verify},
        {.turn = back_up},       {.turn = remove_records},
    };
    removal = (enum removal)(_i / 2);
    run_race(racers, LMQ_COUNT(racers), BACKEND);
}

LOOP_TEST(a_backup_finishes_although_more_segments_change_than_it_can_hold_open, 2)
{
    struct racer racers[] = {{.turn = back_up}, {.turn = verify}};
    removal = _i ? BY_COMPACTION : BY_DROPPING;
    keys = 2000;
    segment_bytes = 16 * LMQ_KIB;
    run_race(racers, LMQ_COUNT(racers), LIBMQ_BACKEND_AUTO);
}
