/* Members on real threads, under load. */
#include "group/members.h"
#include "support/host.h"

#include <poll.h>
#include <stdatomic.h>

#define THREADS 8
#define PARTITIONS 6
#define RECORDS 1500 /* in each partition */
#define BURST 25

enum style {
    BY_HAND,
    AUTOMATIC,
    WITH_CALLBACK,
    STALLING,
    STYLES
};

struct churn {
    struct libmq_store *store;
    enum style style;
    enum libmq_assignor assignor;
    _Atomic uint64_t seeds;
    _Atomic uint64_t owners[PARTITIONS];
    _Atomic int64_t reached[PARTITIONS];
    _Atomic int64_t seen;
};

static void swap_owner(void *context, struct libmq_consumer *consumer, enum libmq_rebalance change,
                       const struct libmq_position *partitions)
{
    struct churn *churn = context;
    const uint64_t id = libmq_consumer_id(consumer);
    REQUIRE(change != LIBMQ_LOST);
    if (change == LIBMQ_REVOKED)
        OK(libmq_commit(consumer, ERR));
    const bool gains = change == LIBMQ_ASSIGNED;
    for (; partitions; partitions = partitions->next)
        REQUIRE(atomic_exchange(&churn->owners[partitions->partition], gains ? id : 0) ==
                (gains ? 0 : id));
}

static void handle(struct churn *churn, uint64_t id, const struct libmq_message *message)
{
    int64_t reached = message->offset;
    REQUIRE(number_of(message->value) == (uint64_t)message->offset);
    const bool is_new = atomic_compare_exchange_strong(&churn->reached[message->partition],
                                                       &reached, message->offset + 1);
    REQUIRE(reached >= message->offset);
    churn->seen += is_new;
    if (churn->style == WITH_CALLBACK)
        REQUIRE(is_new && churn->owners[message->partition] == id);
    if (churn->style == BY_HAND)
        REQUIRE(is_new);
}

static void stay_a_while(struct churn *churn, struct random *random)
{
    const enum style style = churn->style;
    struct libmq_consumer *consumer = join_group(
        churn->store,
        MEMBER(.assignor = churn->assignor, .rebalance = style == WITH_CALLBACK ? swap_owner : NULL,
               .context = churn, .auto_commit_ms = style == AUTOMATIC || style == STALLING,
               .stall_timeout_ms = style == STALLING ? 4 : 0),
        "t");
    for (uint64_t polls = 1 + random_below(random, 100); polls > 0; polls--) {
        const struct libmq_message *message;
        const int rc = libmq_poll(consumer, 1, &message, ERR);
        if (rc == 0)
            handle(churn, libmq_consumer_id(consumer), message);
        else
            FAILS(LIBMQ_ETIMEDOUT, rc);
        if (style == BY_HAND && (polls == 1 || random_one_in(random, 10)))
            OK(libmq_commit_async(consumer, NULL, 0, 0, ERR));
        if (style == STALLING && random_one_in(random, 50))
            usleep(10000);
    }
    leave_group(consumer);
}

static void *come_and_go(void *argument)
{
    struct churn *churn = argument;
    struct random random = {++churn->seeds};
    while (churn->seen < (int64_t)PARTITIONS * RECORDS)
        stay_a_while(churn, &random);
    return NULL;
}

LOOP_TEST(a_partition_has_one_owner_and_no_record_is_skipped_as_members_come_and_go, 2 * STYLES)
{
    struct churn churn = {
        .store = open_with_topic(LIBMQ_BACKEND_AUTO, PARTITIONS),
        .style = (enum style)(_i % STYLES),
        .assignor = _i < STYLES ? LIBMQ_ASSIGN_STICKY : LIBMQ_ASSIGN_ROUND_ROBIN,
    };
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(come_and_go, &churn);
    for (uint64_t first = 0; first < RECORDS; first += BURST)
        for (int32_t i = 0; i < PARTITIONS; i++)
            append_numbered(churn.store, "t", i, first, BURST, 8);
    for (size_t i = 0; i < THREADS; i++)
        join_thread(threads[i]);
    for (int32_t i = 0; i < PARTITIONS; i++)
        ck_assert_int_eq(churn.reached[i], RECORDS);
    OK(libmq_close(churn.store, ERR));
}

#define EXCHANGES 300

struct relay {
    struct libmq_store *store;
    _Atomic int64_t received;
};

/* Each record waits for the one before, so no later wake-up can make up for a lost one. */
static void *send_in_step(void *argument)
{
    struct relay *relay = argument;
    for (int64_t i = 0; i < EXCHANGES; i++) {
        append_numbered(relay->store, "t", (int32_t)(i % 2), (uint64_t)i, 1, 8);
        AWAIT(relay->received > i);
    }
    return NULL;
}

BACKEND_TEST(a_member_that_waits_on_its_descriptor_misses_no_record)
{
    struct relay relay = {.store = open_with_topic(BACKEND, 2)};
    struct libmq_events *events;
    OK(libmq_events_open(relay.store, &events, ERR));
    struct libmq_consumer *consumer = join_group(relay.store, MEMBER(.events = events), "t");
    const pthread_t sender = start_thread(send_in_step, &relay);
    while (relay.received < EXCHANGES) {
        struct pollfd descriptor = {.fd = libmq_events_fd(events), .events = POLLIN};
        const struct libmq_event *event;
        const struct libmq_message *message;
        REQUIRE(poll(&descriptor, 1, -1) == 1);
        OK(libmq_events_next(events, &event, ERR));
        if (event->kind == LIBMQ_EVENT_POLL && libmq_poll(consumer, 0, &message, ERR) == 0) {
            REQUIRE(number_of(message->value) == (uint64_t)relay.received);
            relay.received++;
        }
    }
    join_thread(sender);
    leave_group(consumer);
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(relay.store, ERR));
}
