// orders STORE: libmq from C++. It stores three orders, turns each into a job exactly once, and
// runs those. A second run goes on from where the first ended.
#include <libmq.hpp>

#include <iostream>

using namespace std::chrono_literals;

static void run(libmq::store &store)
{
    store.ensure_topic("orders", libmq::topic_options().set("retention.ms", "7d"));
    store.ensure_topic("parcels");
    store.ensure_queue("packing", "parcels");

    libmq::producer producer(store);
    for (const char *item : {"tea", "rice", "salt"})
        producer.produce("orders", libmq::record(item).key("customer-7"));
    producer.flush();

    libmq::consumer consumer(store, "billing");
    consumer.subscribe("orders");
    libmq::transaction transaction(producer, consumer);
    for (const libmq::message &order : consumer.messages(0ms))
        producer.produce("parcels", order.value());
    transaction.commit();

    libmq::worker worker(store, "packing");
    for (libmq::job &job : worker.jobs(0ms)) {
        std::cout << "packed " << job.value() << '\n';
        job.ack();
    }
}

int main(int argc, char **argv)
{
    try {
        libmq::store store(argc > 1 ? argv[1] : "store");
        run(store);
        store.close();
    } catch (const std::exception &failure) {
        std::cerr << "orders: " << failure.what() << '\n';
        return 1;
    }
}
