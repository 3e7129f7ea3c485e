/* The cap, on real threads and real files. Each test's work runs in a child, which the test stops
 * again and again to measure what the file system has given to the store. */
#include "support/broker.h"
#include "support/host.h"
#include "support/query.h"
#include "support/random.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define CAP (4 * LMQ_MIB)
#define PRODUCERS 3
#define POLLED 256
#define PARTITIONS 2
#define VALUE_BYTES 1000
/* From each producer: together, more than the cap even when compressed. */
#define RECORDS ((size_t)rounds(2500, 4000))
/* From each committer: with their metadata, together more than the cap. */
#define COMMITS rounds(200, 300)
#define MAX_FILES 4096

/* ---- Measuring ---- */

/* nftw() passes no context. */
static struct footprint {
    int64_t bytes;
    size_t count;
    ino_t counted[MAX_FILES];
} footprint;

static void count_file(const struct stat *status)
{
    for (size_t i = 0; i < footprint.count; i++)
        if (footprint.counted[i] == status->st_ino)
            return;
    REQUIRE(footprint.count < MAX_FILES);
    footprint.counted[footprint.count++] = status->st_ino;
    footprint.bytes += LMQ_MAX(status->st_size, status->st_blocks * 512);
}

static int count_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)path;
    (void)walk;
    REQUIRE(type != FTW_NS);
    count_file(status);
    return 0;
}

/* These include the deleted ones, which keep their blocks. */
static void count_open_files(pid_t process, const char *prefix)
{
    char pattern[32];
    glob_t links;
    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", process);
    REQUIRE(glob(pattern, GLOB_NOSORT, NULL, &links) == 0);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[PATH_MAX] = "";
        struct stat status;
        REQUIRE(readlink(links.gl_pathv[i], target, sizeof target - 1) > 0);
        if (strstr(target, prefix) && stat(links.gl_pathv[i], &status) == 0)
            count_file(&status);
    }
    globfree(&links);
}

static int64_t measure(pid_t process)
{
    footprint.bytes = 0;
    footprint.count = 0;
    REQUIRE(nftw("store", count_entry, 16, FTW_PHYS) == 0);
    count_open_files(process, "/store/");
    return footprint.bytes;
}

/* Returns false if it has ended instead. A thread that is leaving its ring waits for the kernel's
 * workers, and never stops if they did first; so a stop that takes long is tried anew. */
static bool stop(pid_t child)
{
    siginfo_t change = {0};
    for (int looks = 0; change.si_pid == 0; looks++) {
        if (looks % 1000 == 0)
            REQUIRE(kill(child, SIGCONT) == 0 && kill(child, SIGSTOP) == 0);
        usleep(50);
        REQUIRE(waitid(P_PID, (id_t)child, &change, WSTOPPED | WEXITED | WNOWAIT | WNOHANG) == 0);
    }
    return change.si_code == CLD_STOPPED;
}

typedef void work_fn(struct libmq_store *store, int variant);

/* Even runs are on one back end and odd ones on the other, so each variant takes two. */
static void assert_within_cap(work_fn *work, int run)
{
    REQUIRE(mkdir("store", 0700) == 0);
    const enum libmq_backend backend = backend_of_run(run);
    const pid_t child = start_child();
    if (child == 0) {
        struct libmq_store *store;
        OK(libmq_open("store",
                      STORE_OPTIONS(.backend = backend, .max_bytes = CAP, .slice_timeout_ms = 50),
                      &store, ERR));
        work(store, run / 2);
        REQUIRE(metric_sum(store, "store_failed_records") == 0);
        OK(libmq_close(store, ERR));
        _exit(0);
    }
    int64_t peak = 0;
    while (stop(child)) {
        const int64_t bytes = measure(child);
        peak = LMQ_MAX(peak, bytes);
        REQUIRE(kill(child, SIGCONT) == 0);
        usleep(500);
    }
    join_child(child);
    ck_assert_int_gt(peak, 0);
    ck_assert_int_le(peak, CAP);

    struct libmq_finding *findings;
    OK(libmq_verify("store", NULL, &findings, ERR));
    ck_assert_msg(!findings, "%s", findings ? findings->message : "");
}

/* ---- Fast producers ---- */

enum load {
    DURABLE,
    BUFFERED,
    COMPRESSED,
    READY_MADE,
    LOADS
};

static void assert_load_within_cap(work_fn *work, int run)
{
    if (run / 2 == COMPRESSED)
        NEED_CODEC(LMQ_CODEC_LZ4);
    assert_within_cap(work, run);
}

struct flood {
    struct libmq_store *store;
    enum load load;
    bool may_be_refused;
    atomic_int started;
    atomic_int refusals;
};

static int offer(struct libmq_producer *producer, enum load load, int32_t partition,
                 const struct libmq_record *record)
{
    if (load != READY_MADE)
        return libmq_produce(producer, "t", partition, record, ERR);
    struct broker_log batch = {0};
    BROKER_ADD(&batch, .records = record, .count = 1);
    const int rc =
        libmq_produce_batch(producer, "t", partition, batch.bytes.data, batch.bytes.size, 0, ERR);
    lmq_buffer_free(&batch.bytes);
    return rc;
}

static void *produce(void *argument)
{
    struct flood *flood = argument;
    struct random random = {(uint64_t)atomic_fetch_add(&flood->started, 1)};
    struct libmq_producer *producer;
    OK(libmq_producer_open(flood->store, PRODUCER_OPTIONS(.timeout_ms = LIBMQ_FOREVER), &producer,
                           ERR));
    for (uint64_t i = 0; i < RECORDS; i++) {
        /* Most of it is noise, so that compressed records fill the store too. */
        uint8_t value[VALUE_BYTES] = {0};
        const uint64_t key = i % 500;
        const struct libmq_record record = {.key = {&key, sizeof key},
                                            .value = {value, sizeof value}};
        random_fill(&random, value, sizeof value * 3 / 4);
        int rc;
        while ((rc = offer(producer, flood->load, (int32_t)(key % PARTITIONS), &record)) ==
                   LIBMQ_EFULL &&
               flood->may_be_refused) {
            flood->refusals++;
            usleep(1000);
        }
        OK(rc);
    }
    OK(libmq_producer_close(producer, ERR));
    return NULL;
}

/* Runs `meanwhile`, unless it is NULL, beside the producers of a new topic "t". */
static void run_flood(struct flood *flood, struct libmq_topic_options *options,
                      void (*meanwhile)(const struct flood *flood))
{
    pthread_t producers[PRODUCERS];
    options->partitions = PARTITIONS;
    options->durability = flood->load == BUFFERED ? LIBMQ_BUFFERED : LIBMQ_DURABLE;
    if (flood->load == COMPRESSED)
        options->compression = LIBMQ_COMPRESSION_LZ4;
    OK(libmq_topic_create(flood->store, "t", options, ERR));
    for (size_t i = 0; i < PRODUCERS; i++)
        producers[i] = start_thread(produce, flood);
    if (meanwhile)
        meanwhile(flood);
    for (size_t i = 0; i < PRODUCERS; i++)
        join_thread(producers[i]);
    REQUIRE(metric_sum(flood->store, "store_produced_records") == (int64_t)(PRODUCERS * RECORDS));
}

static void drop_oldest(struct libmq_store *store, int load)
{
    run_flood(&(struct flood){.store = store, .load = (enum load)load},
              TOPIC_OPTIONS(.when_full = LIBMQ_FULL_DROP_OLDEST), NULL);
    REQUIRE(metric_sum(store, "store_dropped_records") > 0);
    REQUIRE(metric_sum(store, "store_records") * VALUE_BYTES > CAP / 4);
}

LOOP_TEST(the_cap_holds_while_fast_producers_drop_the_oldest, 2 * LOADS)
{
    assert_load_within_cap(drop_oldest, _i);
}

/* It starts once the store is full, and must get every record. */
static void consume_late(const struct flood *flood)
{
    struct libmq_consumer *consumer = open_subscriber(flood->store, "g", "t");
    int64_t next[PARTITIONS] = {0};
    AWAIT(stats_of(flood->store).disk_bytes > CAP * 3 / 4 &&
          (flood->refusals > 0 || !flood->may_be_refused));
    for (size_t count, total = 0; total < PRODUCERS * RECORDS; total += count) {
        const struct libmq_message *messages[POLLED];
        OK(libmq_poll_many(consumer, LIBMQ_FOREVER, messages, POLLED, &count, ERR));
        for (size_t i = 0; i < count; i++)
            REQUIRE(messages[i]->offset == next[messages[i]->partition]++);
        OK(libmq_commit_async(consumer, NULL, 0, 0, ERR));
    }
    OK(libmq_consumer_close(consumer, ERR));
}

static void block(struct libmq_store *store, int load)
{
    run_flood(&(struct flood){.store = store, .load = (enum load)load},
              TOPIC_OPTIONS(.retention_committed = LIBMQ_ON), consume_late);
}

LOOP_TEST(the_cap_holds_while_fast_producers_wait_for_a_consumer, 2 * LOADS)
{
    assert_load_within_cap(block, _i);
}

static void reject(struct libmq_store *store, int load)
{
    run_flood(&(struct flood){.store = store, .load = (enum load)load, .may_be_refused = true},
              TOPIC_OPTIONS(.retention_committed = LIBMQ_ON, .when_full = LIBMQ_FULL_REJECT),
              consume_late);
}

LOOP_TEST(the_cap_holds_while_fast_producers_are_rejected, 2 * LOADS)
{
    assert_load_within_cap(reject, _i);
}

static void compact(struct libmq_store *store, int load)
{
    run_flood(&(struct flood){.store = store, .load = (enum load)load},
              TOPIC_OPTIONS(.cleanup = LIBMQ_CLEANUP_COMPACT), NULL);
    OK(libmq_clean(store, "t", ERR));
    REQUIRE(metric_sum(store, "store_records") == 500);
}

LOOP_TEST(the_cap_holds_while_fast_producers_wait_for_compaction, 2 * LOADS)
{
    assert_load_within_cap(compact, _i);
}

/* ---- Commits ---- */

static void fill(struct libmq_store *store)
{
    static const uint8_t value[VALUE_BYTES];
    const struct libmq_record record = {.value = {value, sizeof value}};
    struct libmq_producer *producer = open_producer(store);
    int rc;
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.when_full = LIBMQ_FULL_REJECT), ERR));
    do
        rc = libmq_produce(producer, "t", 0, &record, ERR);
    while (rc == 0);
    FAILS(LIBMQ_EFULL, rc);
    OK(libmq_producer_close(producer, ERR));
}

struct committer {
    struct libmq_store *store;
    char group[2];
    bool waits;
    pthread_t thread;
};

/* Commits each offset in turn. One that does not wait may be refused, but one that does may not. */
static void *commit(void *argument)
{
    const struct committer *committer = argument;
    char metadata[LIBMQ_MAX_METADATA] = "";
    struct libmq_events *events;
    struct libmq_consumer *consumer;
    memset(metadata, 'm', sizeof metadata - 1);
    OK(libmq_events_open(committer->store, &events, ERR));
    OK(libmq_consumer_open(committer->store,
                           CONSUMER_OPTIONS(.group = committer->group, .events = events), &consumer,
                           ERR));
    OK(libmq_assign(consumer, "t", 0, ERR));
    for (int64_t offset = 1; offset <= COMMITS; offset++) {
        const struct libmq_offset chosen = {"t", 0, offset, metadata};
        OK(committer->waits || offset == COMMITS
               ? libmq_commit_offsets(consumer, &chosen, 1, ERR)
               : libmq_commit_async(consumer, &chosen, 1, 0, ERR));
    }
    OK(libmq_consumer_close(consumer, ERR));
    for (const struct libmq_event *event; libmq_events_next(events, &event, ERR) == 0;)
        REQUIRE(event->status == 0 || event->status == LIBMQ_EFULL);
    OK(libmq_events_close(events, ERR));
    REQUIRE(commit_of(committer->store, committer->group, 0).offset == COMMITS);
    return NULL;
}

static void flood_with_commits(struct libmq_store *store, int all_wait)
{
    struct committer committers[8];
    fill(store);
    for (size_t i = 0; i < LMQ_COUNT(committers); i++) {
        committers[i] = (struct committer){
            .store = store, .group = {(char)('a' + i)}, .waits = all_wait || i % 2 == 0};
        committers[i].thread = start_thread(commit, &committers[i]);
    }
    for (size_t i = 0; i < LMQ_COUNT(committers); i++)
        join_thread(committers[i].thread);
}

LOOP_TEST(the_cap_holds_and_commits_go_on_in_a_flood_of_them_on_a_full_store, 4)
{
    assert_within_cap(flood_with_commits, _i);
}

/* ---- Stalled slices ---- */

enum channel {
    SOCKET,
    PIPE,
    CHANNELS
};

struct sender {
    struct libmq_slice *slice;
    int ends[2];
    pthread_t thread;
    uint8_t expected[CAP / 16];
};

static void *send_until_expired(void *argument)
{
    const struct sender *sender = argument;
    FAILS(LIBMQ_EEXPIRED, libmq_slice_send(sender->slice, sender->ends[1], ERR));
    REQUIRE(close(sender->ends[1]) == 0);
    return NULL;
}

/* Leaves a thread blocked in sendfile, part of the way through a slice from `offset`. */
static void start_sender(struct sender *sender, struct libmq_store *store, enum channel channel,
                         int64_t offset)
{
    size_t copied;
    OK(libmq_slice_open(store, "t", 0, offset, 0, NULL, &sender->slice, ERR));
    OK(libmq_slice_copy(sender->slice, sender->expected, sizeof sender->expected, &copied, ERR));
    libmq_slice_close(sender->slice);
    OK(libmq_slice_open(store, "t", 0, offset, 0, NULL, &sender->slice, ERR));
    REQUIRE(libmq_slice_describe(sender->slice)->bytes == copied && copied > 128 * LMQ_KIB);

    if (channel == PIPE)
        REQUIRE(pipe(sender->ends) == 0 && fcntl(sender->ends[1], F_SETPIPE_SZ, 16384) > 0);
    else
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, sender->ends) == 0 &&
                setsockopt(sender->ends[1], SOL_SOCKET, SO_SNDBUF, &(int){8192}, sizeof(int)) == 0);
    sender->thread = start_thread(send_until_expired, sender);
    REQUIRE(poll(&(struct pollfd){.fd = sender->ends[0], .events = POLLIN}, 1, -1) == 1);
}

/* Reading lets the thread go on. What it had sent must be as it was before the file was emptied. */
static void finish_sender(struct sender *sender)
{
    uint8_t received[4096];
    size_t total = 0;
    for (ssize_t got; (got = read(sender->ends[0], received, sizeof received)) != 0;) {
        REQUIRE(got > 0 && memcmp(received, sender->expected + total, (size_t)got) == 0);
        total += (size_t)got;
    }
    join_thread(sender->thread);
    const struct libmq_slice_info *info = libmq_slice_describe(sender->slice);
    REQUIRE(total > 0 && total < info->bytes);
    libmq_slice_close(sender->slice);
    REQUIRE(close(sender->ends[0]) == 0);
}

/* Each sender pins a segment of its own, and together they would pin more than the cap. */
static void stall_senders(struct libmq_store *store, int channel)
{
    static struct sender senders[24];
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.when_full = LIBMQ_FULL_DROP_OLDEST), ERR));
    const uint64_t when_empty = stats_of(store).disk_bytes;
    struct libmq_producer *producer = open_producer(store);
    for (size_t i = 0; i < LMQ_COUNT(senders); i++) {
        static uint8_t value[200 * VALUE_BYTES];
        numbered_value(i, value, sizeof value);
        OK(libmq_produce_wait(producer, "t", 0,
                              &(struct libmq_record){.value = {value, sizeof value}}, LIBMQ_FOREVER,
                              NULL, ERR));
        start_sender(&senders[i], store, (enum channel)channel, (int64_t)i);
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_trim(store, "t", 0, LIBMQ_OFFSET_END, ERR));
    AWAIT(stats_of(store).disk_bytes < when_empty + 128 * LMQ_KIB);
    for (size_t i = 0; i < LMQ_COUNT(senders); i++)
        finish_sender(&senders[i]);
}

LOOP_TEST(a_blocked_send_cannot_defeat_the_cap_and_what_it_had_sent_stays_intact, 2 * CHANNELS)
{
    assert_within_cap(stall_senders, _i);
}
