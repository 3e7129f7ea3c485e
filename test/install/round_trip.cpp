// Stores its second argument and prints it back, to show that the header serves a C++ program.
#include <libmq.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>

namespace
{

struct Closer {
    void operator()(libmq_store *store) const
    {
        libmq_close(store, nullptr);
    }
    void operator()(libmq_producer *producer) const
    {
        libmq_producer_close(producer, nullptr);
    }
    void operator()(libmq_consumer *consumer) const
    {
        libmq_consumer_close(consumer, nullptr);
    }
};

template <typename T> using Handle = std::unique_ptr<T, Closer>;

void check(int rc, const libmq_error &err)
{
    if (rc != 0)
        throw std::runtime_error(err.message);
}

void produce(libmq_store *store, const std::string &text)
{
    libmq_error err{};
    libmq_producer *opened = nullptr;
    check(libmq_producer_open(store, nullptr, &opened, &err), err);
    const Handle<libmq_producer> producer(opened);

    libmq_record record{};
    record.value = {text.data(), text.size()};
    check(libmq_produce(producer.get(), "notes", LIBMQ_ANY_PARTITION, &record, &err), err);
    check(libmq_flush(producer.get(), LIBMQ_FOREVER, &err), err);
}

std::string consume(libmq_store *store)
{
    libmq_error err{};
    libmq_consumer *opened = nullptr;
    check(libmq_consumer_open(store, nullptr, &opened, &err), err);
    const Handle<libmq_consumer> consumer(opened);

    const libmq_message *message = nullptr;
    check(libmq_subscribe(consumer.get(), "notes", &err), err);
    check(libmq_poll(consumer.get(), 0, &message, &err), err);
    return {static_cast<const char *>(message->value.data), message->value.size};
}

std::string round_trip(const char *path, const std::string &text)
{
    libmq_error err{};
    libmq_store *opened = nullptr;
    check(libmq_open(path, nullptr, &opened, &err), err);
    const Handle<libmq_store> store(opened);

    check(libmq_topic_create(store.get(), "notes", nullptr, &err), err);
    produce(store.get(), text);
    return consume(store.get());
}

} // namespace

int main(int argc, char **argv)
{
    try {
        if (argc != 3)
            throw std::invalid_argument("usage: round_trip STORE TEXT");
        std::cout << round_trip(argv[1], argv[2]) << '\n';
        return 0;
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
