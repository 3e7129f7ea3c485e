#include "queue/fixture.h"

#define BOUND(...)                                                                                 \
    .bindings = (const char *[]){__VA_ARGS__},                                                     \
    .binding_count = sizeof(const char *[]){__VA_ARGS__} / sizeof(const char *)

static void route(const char *key)
{
    SEND(key, .routing_key = key);
}

RESTART_TEST(one_stored_copy_serves_direct_topic_and_fan_out_queues)
{
    fixture_open(TOPIC_OPTIONS(.compression = _i ? LIBMQ_COMPRESSION_LZ4 : 0),
                 QUEUE_OPTIONS(BOUND("eu.order")));
    OK(libmq_queue_create(store, "pattern", "t", QUEUE_OPTIONS(BOUND("*.order", "us.#")), ERR));
    OK(libmq_queue_create(store, "all", "t", NULL, ERR));
    route("eu.order");
    route("us");
    RESTART();
    route("eu.order.late");
    put(producer, "t", "eu.order=by-key");
    ck_assert_str_eq(work_off("q"), "eu.order eu.order=by-key");
    ck_assert_str_eq(work_off("pattern"), "eu.order us eu.order=by-key");
    ck_assert_str_eq(work_off("all"), "eu.order us eu.order.late eu.order=by-key");
    ck_assert_int_eq(end_offset(store, "t", 0), 4);
    fixture_close();
}

RESTART_TEST(unmatched_records_are_counted_refused_or_caught)
{
    const struct libmq_record stray = {.value = bytes_of("stray"),
                                       .options =
                                           RECORD_OPTIONS(.routing_key = "x.y", .mandatory = true)};
    fixture_open(NULL, QUEUE_OPTIONS(BOUND("a")));
    OK(libmq_queue_create(store, "b", "t", QUEUE_OPTIONS(BOUND("b")), ERR));
    route("b");
    route("c");
    SEND("a", .routing_key = "a", .mandatory = true);
    FAILS(LIBMQ_ENOQUEUE, libmq_produce(producer, "t", 0, &stray, ERR));
    SAYS("no queue on topic \"t\" is bound to the routing key \"x.y\"");
    RESTART();
    ck_assert_int_eq(queue_info(store, "b").unmatched, 1);
    OK(libmq_queue_create(store, "rest", "t", QUEUE_OPTIONS(.catch_all = true), ERR));
    OK(libmq_produce_wait(producer, "t", 0, &stray, LIBMQ_FOREVER, NULL, ERR));
    RESTART();
    ck_assert_str_eq(work_off("rest"), "c stray");
    OK(libmq_queue_delete(store, "q", ERR));
    route("a");
    ck_assert_str_eq(work_off("rest"), "a");
    ck_assert_int_eq(queue_info(store, "b").unmatched, 1);
    fixture_close();
}

static void route_numbered(const char *key, uint64_t first, uint64_t count)
{
    uint8_t value[8];
    for (uint64_t number = first; number < first + count; number++) {
        numbered_value(number, value, sizeof value);
        OK(libmq_produce(
            producer, "t", 0,
            &(struct libmq_record){.key = bytes_of(key), .value = {value, sizeof value}}, ERR));
    }
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
}

RESTART_TEST(new_bindings_leave_a_backlog_as_it_was)
{
    fixture_open(NULL, QUEUE_OPTIONS(BOUND("a")));
    route_numbered("a", 0, 1000);
    route_numbered("b", 9000, 10);
    OK(libmq_queue_alter(store, "q", QUEUE_OPTIONS(BOUND("b")), ERR));
    route_numbered("a", 9000, 10);
    route_numbered("b", 1000, 1000);
    RESTART();
    OK(libmq_queue_alter(store, "q", QUEUE_OPTIONS(BOUND("a", "c")), ERR));
    route_numbered("c", 2000, 5);
    COUNTS(2005, 0, 0, 0);
    ck_assert_uint_eq(work_off_numbered(0), 2005);
    fixture_close();
}

RESTART_TEST(a_catch_all_keeps_its_backlog_while_other_queues_come_and_go)
{
    fixture_open(TOPIC_OPTIONS(.durability = LIBMQ_BUFFERED), QUEUE_OPTIONS(.catch_all = true));
    route_numbered("a", 0, 1000);
    OK(libmq_queue_create(store, "a", "t", QUEUE_OPTIONS(BOUND("a"), .start_at_end = true), ERR));
    route_numbered("a", 9000, 7);
    ck_assert_int_eq(queue_info(store, "a").ready, 7);
    RESTART();

    OK(libmq_queue_delete(store, "a", ERR));
    route_numbered("a", 1000, 3);
    ck_assert_uint_eq(work_off_numbered(0), 1003);
    fixture_close();
}

LOOP_TEST(a_plain_consumer_filters_the_same_way_and_commits_past_the_rest, 3)
{
    const struct libmq_message *messages[8];
    size_t count;
    fixture_open(TOPIC_OPTIONS(.compression = _i ? LIBMQ_COMPRESSION_ZSTD : 0), NULL);
    const struct libmq_consumer_options *options =
        CONSUMER_OPTIONS(.group = "g", BOUND("a.#", "z"));
    struct libmq_consumer *consumer = consumer_with(store, options);
    route_numbered("b", 0, 5000);
    put(producer, "t", "a=1 b=2 z=3 keyless");
    OK(libmq_poll_many(consumer, 0, messages, 8, &count, ERR));
    ck_assert(count == 2 && bytes_are(messages[0]->value, "a=1") &&
              bytes_are(messages[1]->value, "z=3"));
    OK(libmq_commit(consumer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    RESTART();
    consumer = consumer_with(store, options);
    route("a.b.c");
    route("b");
    ck_assert_str_eq(poll_words(consumer), "a.b.c");
    OK(libmq_commit(consumer, ERR));
    ck_assert_int_eq(commit_of(store, "g", 0).lag, 0);
    OK(libmq_consumer_close(consumer, ERR));
    FAILS(LIBMQ_EINVAL, libmq_consumer_open(store, CONSUMER_OPTIONS(BOUND("a*")), &consumer, ERR));
    SAYS("whole words");
    fixture_close();
}

RESTART_TEST(a_change_of_bindings_spares_the_jobs_behind_an_open_transaction)
{
    fixture_open(NULL, QUEUE_OPTIONS(.bindings = (const char *[]){"a"}, .binding_count = 1));
    struct libmq_producer *other = open_producer(store);
    begin_with(other, "x=1");
    put(producer, "t", "a=old b=old");
    OK(libmq_queue_alter(
        store, "q", QUEUE_OPTIONS(.bindings = (const char *[]){"b"}, .binding_count = 1), ERR));
    put(producer, "t", "a=new b=new");
    OK(libmq_transaction_commit(other, ERR));
    OK(libmq_producer_close(other, ERR));
    RESTART();
    ck_assert_str_eq(work_off("q"), "a=old b=new");
    fixture_close();
}

LOOP_TEST(only_an_event_loop_is_spared_a_long_look_through_records_for_others, 2)
{
    struct libmq_events *events = NULL;
    struct libmq_worker *looker;
    const struct libmq_job *job;
    int calls = 1;
    fixture_open(NULL, QUEUE_OPTIONS(.bindings = (const char *[]){"a"}, .binding_count = 1));
    OK(libmq_worker_close(worker, ERR));
    OK(libmq_queue_delete(store, "q", ERR));
    append_numbered(store, "t", 0, 0, 200000, 8);
    put(producer, "t", "a=mine");
    OK(libmq_queue_create(store, "q", "t",
                          QUEUE_OPTIONS(.bindings = (const char *[]){"a"}, .binding_count = 1),
                          ERR));
    OK(libmq_worker_open(store, "q", NULL, &worker, ERR));
    if (_i)
        OK(libmq_events_open(store, &events, ERR));
    OK(libmq_worker_open(store, "q",
                         &(struct libmq_worker_options){.size = sizeof(struct libmq_worker_options),
                                                        .events = events},
                         &looker, ERR));
    while (libmq_claim(looker, 0, &job, ERR) == LIBMQ_ETIMEDOUT && calls < 100)
        calls++;
    ck_assert(bytes_are(job->message->value, "a=mine"));
    ck_assert_int_eq(calls > 1, _i);
    OK(libmq_worker_close(looker, ERR));
    OK(libmq_events_close(events, ERR));
    fixture_close();
}
