// handles DIRECTORY: the tests of <libmq.hpp>. Each has a store of its own in that directory.
#include <libmq.hpp>

#include <cstdlib>
#include <iostream>
#include <string>
#include <sys/resource.h>
#include <thread>
#include <type_traits>

using namespace std::chrono_literals;

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define FAILS(expected, action) REQUIRE(code_of([&] { action; }) == (expected))

// What code_of() gives for a misuse that the header itself notices.
static constexpr int misuse = 1;

static_assert(!std::is_copy_constructible_v<libmq::store> &&
              !std::is_copy_constructible_v<libmq::worker> &&
              !std::is_copy_constructible_v<libmq::job>);
static_assert(std::is_nothrow_move_assignable_v<libmq::producer> &&
              std::is_nothrow_destructible_v<libmq::store>);

static void require(bool holds, const char *condition, int line)
{
    if (!holds)
        throw std::runtime_error("line " + std::to_string(line) + ": " + condition);
}

template <typename Action> static int code_of(Action action)
{
    try {
        action();
    } catch (const libmq::error &failure) {
        return failure.code();
    } catch (const std::logic_error &) {
        return misuse;
    }
    return 0;
}

static std::string read_all(libmq::consumer &consumer)
{
    std::string all;
    for (const libmq::message &message : consumer.messages(0ms))
        all += message.value();
    return all;
}

static void many_records_keep_their_partitions_until_one_fails(libmq::store &store)
{
    libmq::topic_options two;
    two.partitions = 2;
    store.create_topic("two", two);
    std::vector<libmq::record> records(100, libmq::record("a").partition(1));
    records.push_back(libmq::record("b").partition(0));
    records.push_back(libmq::record("c").partition(2));
    libmq::producer producer(store);
    std::size_t accepted = 0;
    try {
        producer.produce_many("two", records, &accepted);
        REQUIRE(false);
    } catch (const libmq::error &failure) {
        REQUIRE(failure.code() == LIBMQ_ENOPARTITION && accepted == 101);
    }
    producer.flush();
    libmq::consumer consumer(store);
    consumer.assign("two", 1);
    REQUIRE(read_all(consumer) == std::string(100, 'a'));
    consumer.assign("two", 0);
    REQUIRE(read_all(consumer) == "b");
}

static void absent_and_empty_stay_apart(libmq::store &store)
{
    libmq::producer producer(store);
    const std::string binary("a\0b", 3);
    producer.produce("t", libmq::record(std::string_view())
                              .header("h", "1")
                              .header("h", binary)
                              .header("none", std::nullopt));
    REQUIRE(
        producer.produce_wait("t", libmq::record(std::nullopt).key(binary).timestamp(5)).offset ==
        1);

    libmq::consumer consumer(store);
    consumer.assign("t");
    libmq::message message = consumer.poll().value();
    REQUIRE(message.has_value() && message.value().empty() && !message.has_key());
    REQUIRE(message.header("h") == binary && message.headers().size() == 3 &&
            !message.headers()[2].value);
    message = consumer.poll().value();
    REQUIRE(!message.has_value() && message.key() == binary && message.timestamp() == 5);
    REQUIRE(!consumer.poll(0ms));
}

static void failures_throw_with_their_codes(libmq::store &store)
{
    libmq::producer producer(store);
    FAILS(LIBMQ_ENOTOPIC, producer.produce("missing", "x"));
    FAILS(LIBMQ_EEXIST, store.create_topic("t"));
    FAILS(LIBMQ_EINVAL, libmq::topic_options().set("retention.ms", "soon"));
    FAILS(misuse, store.delete_topic(std::string("t\0other", 7)));
    libmq::producer moved = std::move(producer);
    FAILS(LIBMQ_EINVAL, producer.flush()); // NOLINT: the use after a move is the test
    store.close();
    FAILS(LIBMQ_ECLOSED, moved.produce("t", "x"));
    FAILS(LIBMQ_EINVAL, store.topics());
}

static void lists_are_ranges(libmq::store &store)
{
    libmq::topic_options options;
    options.partitions = 3;
    store.create_topic("u", options);
    std::string names;
    for (const libmq_topic_info &topic : store.topics())
        names += topic.name;
    const auto partitions = store.partitions("u");
    REQUIRE(names == "tu" && std::distance(partitions.begin(), partitions.end()) == 3);
    REQUIRE(store.groups().empty() && store.metrics("store_topics")->value == 2);
}

static void a_transaction_that_is_not_committed_is_undone(libmq::store &store)
{
    store.create_topic("out");
    libmq::producer producer(store);
    producer.produce_wait("t", libmq::record("in"));
    libmq::consumer consumer(store, "g");
    consumer.subscribe("t");
    for (const bool commits : {false, true}) {
        libmq::transaction transaction(producer, consumer);
        producer.produce("out", read_all(consumer));
        if (commits)
            transaction.commit();
    }
    libmq::consumer reader(store);
    reader.assign("out");
    REQUIRE(read_all(reader) == "in" && store.positions("g")->offset == 1);
}

static void a_transaction_whose_commit_threw_leaves_the_next_alone(libmq::store &store)
{
    libmq::producer producer(store);
    libmq::consumer consumer(store, "g");
    std::optional<libmq::transaction> failed(std::in_place, producer, consumer);
    consumer.close();
    FAILS(LIBMQ_EABORTED, failed->commit());
    libmq::transaction retry(producer);
    producer.produce("t", "kept");
    failed->abort();
    failed.reset();
    FAILS(0, retry.commit());
}

static void a_transaction_follows_its_producer(libmq::store &store)
{
    libmq::producer first(store), second;
    {
        const libmq::transaction transaction(first);
        first.produce("t", "undone");
        second = std::move(first);
    }
    second.produce("t", "kept");
    second.close();
    libmq::consumer reader(store);
    reader.assign("t");
    REQUIRE(read_all(reader) == "kept");

    auto gone = std::make_unique<libmq::producer>(store);
    libmq::transaction orphan(*gone);
    gone.reset();
    FAILS(LIBMQ_EINVAL, orphan.commit());
}

static void a_job_that_is_dropped_has_failed_and_one_that_is_settled_is_gone(libmq::store &store)
{
    libmq::queue_options options;
    options.backoff_ms = 1;
    store.create_queue("q", "t", options);
    libmq::producer producer(store);
    producer.produce_wait("t", libmq::record("work"));
    libmq::worker worker(store, "q");
    REQUIRE(worker.claim()->attempts() == 1);
    libmq::job job = worker.claim().value();
    REQUIRE(job.attempts() == 2 && job.value() == "work");
    libmq::transaction transaction(producer);
    transaction.add(job);
    producer.produce("t", "more");
    transaction.commit();
    FAILS(misuse, job.ack());
    FAILS(misuse, transaction.commit());

    job = worker.claim().value();
    worker = {};
    FAILS(misuse, job.value());
    REQUIRE(store.queue("q")->completed == 1 && store.queue("q")->ready == 1);
}

static void a_wakeup_ends_a_loop(libmq::store &store)
{
    libmq::consumer consumer(store);
    consumer.subscribe("t");
    std::thread waker([&] { consumer.wakeup(); });
    int count = 0;
    for ([[maybe_unused]] const libmq::message &message : consumer.messages())
        count++;
    waker.join();
    REQUIRE(count == 0);
}

// The limit stays, so this test is the last.
static void a_loss_in_a_destructor_fails_the_stores_close(libmq::store &store)
{
    const rlimit limit = {1 << 20, 1 << 20};
    REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    libmq::producer(store).produce("t", std::string(2 << 20, 'x'));
    FAILS(LIBMQ_ENOTWRITTEN, store.close());
}

int main(int argc, char **argv)
{
    int passed = 0;
    try {
        REQUIRE(argc == 2);
        for (const auto test :
             {absent_and_empty_stay_apart, many_records_keep_their_partitions_until_one_fails,
              failures_throw_with_their_codes, lists_are_ranges,
              a_transaction_that_is_not_committed_is_undone,
              a_transaction_whose_commit_threw_leaves_the_next_alone,
              a_transaction_follows_its_producer,
              a_job_that_is_dropped_has_failed_and_one_that_is_settled_is_gone,
              a_wakeup_ends_a_loop, a_loss_in_a_destructor_fails_the_stores_close}) {
            libmq::store store(argv[1] + ("/" + std::to_string(passed)));
            store.create_topic("t");
            test(store);
            store.close();
            passed++;
        }
    } catch (const std::exception &failure) {
        std::cerr << "FAIL  test/cpp/handles.cpp: " << failure.what() << '\n';
        return EXIT_FAILURE;
    }
    std::cout << "C++: " << passed << " passed\n";
}
