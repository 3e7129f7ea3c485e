// libmq for C++17: move-only handles, views, range-for and exceptions. See libmq-cpp(7).
//
// Each function wraps one call of <libmq.h>, whose rules hold here too. A failure throws
// libmq::error. For a call that has no wrapper, pass native() to libmq::call().
#ifndef LIBMQ_HPP
#define LIBMQ_HPP

#include <libmq.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace libmq
{

using timeout = std::chrono::milliseconds;
inline constexpr timeout forever{LIBMQ_FOREVER};

// ---- Errors ----

class error : public std::runtime_error
{
  public:
    explicit error(const libmq_error &details)
        : std::runtime_error(details.message), details_(details)
    {
    }

    // A LIBMQ_E* code.
    int code() const noexcept
    {
        return details_.code;
    }

    // The topic, the partition and the offsets concerned.
    const libmq_error &details() const noexcept
    {
        return details_;
    }

  private:
    libmq_error details_;
};

// Makes a call of the C API, with its `err` argument added, and throws if that fails.
template <typename Function, typename... Arguments>
void call(Function function, Arguments... arguments)
{
    libmq_error details;
    if (function(arguments..., &details) != 0)
        throw error(details);
}

// ---- Arguments and results ----

// A name, from a C string or a std::string.
class name
{
  public:
    name(const char *text) noexcept : text_(text)
    {
    }
    name(const std::string &text) : text_(text.c_str())
    {
        if (text.find('\0') != std::string::npos)
            throw std::invalid_argument("a name in libmq can't hold a NUL");
    }

    operator const char *() const noexcept
    {
        return text_;
    }

  private:
    const char *text_;
};

// A struct of options from <libmq.h>, with every field at its default.
template <typename Fields> struct options : Fields {
    options() noexcept : Fields{}
    {
        this->size = sizeof(Fields);
    }
};

using store_options = options<libmq_store_options>;
using producer_options = options<libmq_producer_options>;
using record_options = options<libmq_record_options>;
using consumer_options = options<libmq_consumer_options>;
using queue_options = options<libmq_queue_options>;
using worker_options = options<libmq_worker_options>;

struct topic_options : options<libmq_topic_options> {
    // As in set("retention.ms", "7d").
    topic_options &set(name setting, name value)
    {
        call(libmq_topic_options_set, this, setting, value);
        return *this;
    }
};

// Owns a list that the library has made.
template <typename Item> class list
{
  public:
    class iterator
    {
      public:
        using iterator_category = std::forward_iterator_tag;
        using value_type = Item;
        using difference_type = std::ptrdiff_t;
        using pointer = const Item *;
        using reference = const Item &;

        explicit iterator(const Item *item = nullptr) noexcept : item_(item)
        {
        }
        reference operator*() const noexcept
        {
            return *item_;
        }
        pointer operator->() const noexcept
        {
            return item_;
        }
        iterator &operator++() noexcept
        {
            return *this = iterator(item_->next);
        }
        iterator operator++(int) noexcept
        {
            return std::exchange(*this, iterator(item_->next));
        }
        bool operator==(iterator other) const noexcept
        {
            return item_ == other.item_;
        }
        bool operator!=(iterator other) const noexcept
        {
            return item_ != other.item_;
        }

      private:
        const Item *item_;
    };

    // Makes a call whose last arguments are the list and `err`.
    template <typename Function, typename... Arguments>
    static list from(Function function, Arguments... arguments)
    {
        Item *first = nullptr;
        call(function, arguments..., &first);
        return list(first);
    }

    iterator begin() const noexcept
    {
        return iterator(first_.get());
    }
    iterator end() const noexcept
    {
        return iterator();
    }
    bool empty() const noexcept
    {
        return !first_;
    }

    // The first item, as of a list that describes one thing.
    const Item *operator->() const noexcept
    {
        return first_.get();
    }

  private:
    explicit list(Item *first) noexcept : first_(first, libmq_free)
    {
    }

    std::unique_ptr<Item, void (*)(void *)> first_;
};

// ---- Records ----

// A key or a value. It may be absent, which differs from empty.
using bytes = std::optional<std::string_view>;

struct header {
    std::string_view name;
    bytes value;
};

namespace detail
{

inline libmq_bytes to_c(bytes view) noexcept
{
    return view ? libmq_bytes{view->data() ? view->data() : "", view->size()} : libmq_bytes{};
}

inline std::string_view view_of(libmq_bytes stored) noexcept
{
    return {static_cast<const char *>(stored.data), stored.size};
}

inline bytes from_c(libmq_bytes stored) noexcept
{
    return stored.data ? bytes(view_of(stored)) : std::nullopt;
}

} // namespace detail

// A record to produce. It only views its bytes, which the library copies.
class record
{
  public:
    explicit record(bytes value) noexcept
    {
        fields_.value = detail::to_c(value);
    }

    record &key(bytes key) noexcept
    {
        return fields_.key = detail::to_c(key), *this;
    }
    record &partition(std::int32_t number) noexcept
    {
        return partition_ = number, *this;
    }
    record &timestamp(std::int64_t epoch_ms) noexcept
    {
        return fields_.timestamp = epoch_ms, *this;
    }

    // For a job's delay, priority or id. The options must last until the record is produced.
    record &with(const record_options &extra) noexcept
    {
        return fields_.options = &extra, *this;
    }

    record &header(std::string_view name, bytes value)
    {
        headers_.push_back({detail::to_c(name), detail::to_c(value)});
        return *this;
    }

  private:
    friend class producer;

    libmq_record native() const noexcept
    {
        libmq_record whole = fields_;
        whole.headers = headers_.data();
        whole.header_count = headers_.size();
        return whole;
    }

    libmq_record fields_{};
    std::int32_t partition_ = LIBMQ_ANY_PARTITION;
    std::vector<libmq_header> headers_;
};

// A view of a record that was read. It lasts until its consumer's next poll, or as long as its job.
class message
{
  public:
    explicit message(const libmq_message *native) noexcept : native_(native)
    {
    }

    std::string_view topic() const noexcept
    {
        return native_->topic;
    }
    std::int32_t partition() const noexcept
    {
        return native_->partition;
    }
    std::int64_t offset() const noexcept
    {
        return native_->offset;
    }
    std::int64_t timestamp() const noexcept
    {
        return native_->timestamp;
    }

    // These two are empty if the record has none.
    std::string_view key() const noexcept
    {
        return detail::view_of(native_->key);
    }
    std::string_view value() const noexcept
    {
        return detail::view_of(native_->value);
    }
    bool has_key() const noexcept
    {
        return native_->key.data != nullptr;
    }
    bool has_value() const noexcept
    {
        return native_->value.data != nullptr;
    }

    std::vector<libmq::header> headers() const
    {
        std::vector<libmq::header> all;
        for (std::size_t i = 0; i < native_->header_count; i++)
            all.push_back({detail::view_of(native_->headers[i].name),
                           detail::from_c(native_->headers[i].value)});
        return all;
    }

    // The value of the last header with this name.
    bytes header(std::string_view name) const noexcept
    {
        for (std::size_t i = native_->header_count; i-- > 0;)
            if (detail::view_of(native_->headers[i].name) == name)
                return detail::from_c(native_->headers[i].value);
        return std::nullopt;
    }

    const libmq_message *native() const noexcept
    {
        return native_;
    }

  private:
    const libmq_message *native_;
};

// ---- What the handles share ----

namespace detail
{

template <typename Native, int (*Close)(Native *, libmq_error *)> class handle
{
  public:
    handle() noexcept = default;
    handle(handle &&other) noexcept : native_(std::exchange(other.native_, nullptr))
    {
    }

    handle &operator=(handle &&other) noexcept
    {
        handle old(std::move(other));
        std::swap(native_, old.native_);
        return *this;
    }

    // If this loses records, the store's close() throws.
    ~handle()
    {
        Close(native_, nullptr);
    }

    // Closes the handle, and throws if that loses anything. Any later use throws too.
    void close()
    {
        call(Close, std::exchange(native_, nullptr));
    }

    // This is null after a close or a move.
    Native *native() const noexcept
    {
        return native_;
    }

  protected:
    template <typename Function, typename... Arguments>
    explicit handle(Function open, Arguments... arguments)
    {
        call(open, arguments..., &native_);
    }

  private:
    Native *native_ = nullptr;
};

// A handle that jobs or transactions refer to. They follow a move, and find it closed once it is
// gone.
template <typename Native, int (*Close)(Native *, libmq_error *)> class shared_handle
{
    struct owned : handle<Native, Close> {
        template <typename Function, typename... Arguments>
        explicit owned(Function open, Arguments... arguments)
            : handle<Native, Close>(open, arguments...)
        {
        }
    };

  public:
    class reference
    {
      public:
        explicit reference(const shared_handle &target) noexcept : target_(target.owned_)
        {
        }

        Native *native() const noexcept
        {
            const auto target = target_.lock();
            return target ? target->native() : nullptr;
        }

      private:
        std::weak_ptr<owned> target_;
    };

    shared_handle() noexcept = default;
    shared_handle(shared_handle &&) noexcept = default;
    shared_handle &operator=(shared_handle &&) noexcept = default;
    ~shared_handle() = default;

    // Closes the handle, and throws if that loses anything. Any later use throws too.
    void close()
    {
        if (owned_)
            owned_->close();
    }

    // This is null after a close or a move.
    Native *native() const noexcept
    {
        return owned_ ? owned_->native() : nullptr;
    }

  protected:
    template <typename Function, typename... Arguments>
    explicit shared_handle(Function open, Arguments... arguments)
        : owned_(std::make_shared<owned>(open, arguments...))
    {
    }

  private:
    std::shared_ptr<owned> owned_;
};

using worker_handle = shared_handle<libmq_worker, libmq_worker_close>;

// Returns false if the call's wait has ended with nothing.
template <typename Function, typename... Arguments>
bool wait_for(Function function, Arguments... arguments)
{
    libmq_error details;
    const int rc = function(arguments..., &details);
    if (rc != 0 && rc != LIBMQ_ETIMEDOUT && rc != LIBMQ_EWOKEN)
        throw error(details);
    return rc == 0;
}

// A range of what `next` returns, until that is empty.
template <typename Next> class stream
{
  public:
    struct sentinel {
    };

    struct iterator {
        stream *range;

        auto &operator*() const noexcept
        {
            return *range->item_;
        }
        void operator++() const
        {
            range->advance();
        }
        bool operator!=(sentinel) const noexcept
        {
            return range->item_.has_value();
        }
    };

    explicit stream(Next next) : next_(std::move(next))
    {
    }
    iterator begin()
    {
        return advance(), iterator{this};
    }
    sentinel end() const noexcept
    {
        return {};
    }

  private:
    void advance()
    {
        item_.reset();
        item_ = next_();
    }

    Next next_;
    decltype(std::declval<Next>()()) item_;
};

} // namespace detail

// ---- Stores ----

class store : public detail::handle<libmq_store, libmq_close>
{
  public:
    store() noexcept = default;

    // With a null path, the store has only memory topics.
    explicit store(name path, const store_options &chosen = {}) : handle(libmq_open, path, &chosen)
    {
    }

    void create_topic(name topic, const topic_options &chosen = {})
    {
        call(libmq_topic_create, native(), topic, &chosen);
    }
    void ensure_topic(name topic, const topic_options &chosen = {})
    {
        call(libmq_topic_ensure, native(), topic, &chosen);
    }
    void alter_topic(name topic, const topic_options &chosen)
    {
        call(libmq_topic_alter, native(), topic, &chosen);
    }
    void delete_topic(name topic)
    {
        call(libmq_topic_delete, native(), topic);
    }
    void trim(name topic, std::int32_t partition, std::int64_t offset)
    {
        call(libmq_trim, native(), topic, partition, offset);
    }
    list<libmq_topic_info> topics() const
    {
        return list<libmq_topic_info>::from(libmq_topic_list, native());
    }

    list<libmq_partition_info> partitions(name topic,
                                          std::int32_t partition = LIBMQ_ALL_PARTITIONS) const
    {
        return list<libmq_partition_info>::from(libmq_partition_describe, native(), topic,
                                                partition);
    }

    list<libmq_group_info> groups() const
    {
        return list<libmq_group_info>::from(libmq_group_list, native());
    }
    list<libmq_position> positions(name group) const
    {
        return list<libmq_position>::from(libmq_group_positions, native(), group);
    }
    void delete_group(name group)
    {
        call(libmq_group_delete, native(), group);
    }

    // A null topic means all of the group's.
    void reset_group(name group, name topic, std::int64_t to,
                     std::int32_t partition = LIBMQ_ALL_PARTITIONS)
    {
        call(libmq_group_reset, native(), group, topic, partition, to, nullptr, nullptr);
    }

    void create_queue(name queue, name topic, const queue_options &chosen = {})
    {
        call(libmq_queue_create, native(), queue, topic, &chosen);
    }
    void ensure_queue(name queue, name topic, const queue_options &chosen = {})
    {
        call(libmq_queue_ensure, native(), queue, topic, &chosen);
    }
    void alter_queue(name queue, const queue_options &chosen)
    {
        call(libmq_queue_alter, native(), queue, &chosen);
    }
    void delete_queue(name queue)
    {
        call(libmq_queue_delete, native(), queue);
    }
    list<libmq_queue_info> queues() const
    {
        return list<libmq_queue_info>::from(libmq_queue_list, native());
    }
    list<libmq_queue_info> queue(name which) const
    {
        return list<libmq_queue_info>::from(libmq_queue_describe, native(), which);
    }

    list<libmq_metric> metrics(name prefixes = nullptr) const
    {
        return list<libmq_metric>::from(libmq_metrics_select, native(), prefixes);
    }
};

// ---- Producing and consuming ----

class producer : public detail::shared_handle<libmq_producer, libmq_producer_close>
{
  public:
    producer() noexcept = default;
    explicit producer(store &owner, const producer_options &chosen = {})
        : shared_handle(libmq_producer_open, owner.native(), &chosen)
    {
    }

    // These two do not wait for the disk. The record is safe once flush() or close() returns.
    void produce(name topic, std::string_view value)
    {
        produce(topic, record(value));
    }
    void produce(name topic, const record &sent)
    {
        const libmq_record fields = sent.native();
        call(libmq_produce, native(), topic, sent.partition_, &fields);
    }

    // Quicker than a call for each record of the range. After a failure, `*accepted` says how many
    // of them were accepted.
    template <typename Records>
    void produce_many(name topic, const Records &records, std::size_t *accepted = nullptr)
    {
        std::array<libmq_record, 64> run;
        std::size_t total = 0;
        std::size_t &count = accepted ? *accepted : total;
        count = 0;
        for (auto next = std::begin(records); next != std::end(records);) {
            const std::int32_t partition = next->partition_;
            std::size_t size = 0;
            for (; next != std::end(records) && next->partition_ == partition && size < run.size();
                 ++next)
                run[size++] = next->native();
            std::size_t taken = 0;
            libmq_error failure;
            const int code =
                libmq_produce_many(native(), topic, partition, run.data(), size, &taken, &failure);
            count += taken;
            if (code != 0)
                throw error(failure);
        }
    }

    // Returns once the record is acknowledged. The ack's `topic` lasts until the next call.
    libmq_ack produce_wait(name topic, const record &sent, timeout wait = forever)
    {
        const libmq_record fields = sent.native();
        const libmq_ack *ack = nullptr;
        call(libmq_produce_wait, native(), topic, sent.partition_, &fields, wait.count(), &ack);
        return *ack;
    }

    void flush(timeout wait = forever)
    {
        call(libmq_flush, native(), wait.count());
    }
};

class consumer : public detail::handle<libmq_consumer, libmq_consumer_close>
{
  public:
    consumer() noexcept = default;
    explicit consumer(store &owner, const consumer_options &chosen = {})
        : handle(libmq_consumer_open, owner.native(), &chosen)
    {
    }

    // A member of a group, with the default options.
    consumer(store &owner, name group) : consumer(owner, in_group(group))
    {
    }

    void subscribe(name topic)
    {
        call(libmq_subscribe, native(), topic);
    }
    void subscribe_pattern(name pattern)
    {
        call(libmq_subscribe_pattern, native(), pattern);
    }
    void unsubscribe(name topic)
    {
        call(libmq_unsubscribe, native(), topic);
    }
    void assign(name topic, std::int32_t partition = LIBMQ_ALL_PARTITIONS)
    {
        call(libmq_assign, native(), topic, partition);
    }
    void seek(name topic, std::int32_t partition, std::int64_t offset)
    {
        call(libmq_seek, native(), topic, partition, offset);
    }
    void commit()
    {
        call(libmq_commit, native());
    }
    list<libmq_position> positions()
    {
        return list<libmq_position>::from(libmq_consumer_positions, native());
    }

    // Any thread may call this, to end a poll or a loop.
    void wakeup()
    {
        call(libmq_consumer_wakeup, native());
    }

    // Returns nothing after the timeout, or a wakeup.
    std::optional<message> poll(timeout wait = forever)
    {
        const libmq_message *next = nullptr;
        if (!detail::wait_for(libmq_poll, native(), wait.count(), &next))
            return std::nullopt;
        return message(next);
    }

    // A range that ends when a poll returns nothing.
    auto messages(timeout wait = forever) &
    {
        return detail::stream([this, wait] { return poll(wait); });
    }

  private:
    static consumer_options in_group(name group) noexcept
    {
        consumer_options chosen;
        chosen.group = group;
        return chosen;
    }
};

// ---- Jobs ----

// A job that is destroyed before it is settled, as by an exception, has failed and is retried.
class job
{
  public:
    job(job &&other) noexcept
        : worker_(std::move(other.worker_)), native_(std::exchange(other.native_, nullptr))
    {
    }

    job &operator=(job &&other) noexcept
    {
        job old(std::move(other));
        std::swap(worker_, old.worker_);
        std::swap(native_, old.native_);
        return *this;
    }

    ~job()
    {
        if (native())
            libmq_job_fail(held_by(), native_, LIBMQ_BACK_OFF, "its worker did not settle it",
                           nullptr);
    }

    libmq::message message() const
    {
        return libmq::message(fields().message);
    }
    std::string_view value() const
    {
        return message().value();
    }
    bytes id() const
    {
        return detail::from_c(fields().id);
    }
    std::int32_t attempts() const
    {
        return fields().attempts;
    }
    void extend(timeout lease = {})
    {
        call(libmq_job_extend, held_by(), &fields(), lease.count());
    }

    // Each of these settles the job. Any later use of it throws.
    void ack()
    {
        settle(libmq_job_ack);
    }
    void ack_async()
    {
        settle(libmq_job_ack_async);
    }
    void release()
    {
        settle(libmq_job_release);
    }
    void reject(name reason = nullptr)
    {
        settle(libmq_job_reject, reason);
    }
    void fail(name reason = nullptr, timeout delay = timeout(LIBMQ_BACK_OFF))
    {
        settle(libmq_job_fail, delay.count(), reason);
    }

    // This is null once the job is settled, or its worker is closed.
    const libmq_job *native() const noexcept
    {
        return held_by() ? native_ : nullptr;
    }

  private:
    friend class worker;
    friend class transaction;

    job(const detail::worker_handle &holder, const libmq_job *claimed) noexcept
        : worker_(holder), native_(claimed)
    {
    }

    libmq_worker *held_by() const noexcept
    {
        return worker_.native();
    }

    const libmq_job &fields() const
    {
        if (!native())
            throw std::logic_error("the job is settled, or its worker is closed");
        return *native_;
    }

    template <typename Function, typename... Arguments>
    void settle(Function function, Arguments... arguments)
    {
        libmq_error details;
        const int rc = function(held_by(), &fields(), arguments..., &details);
        if (rc != LIBMQ_EINVAL)
            native_ = nullptr;
        if (rc != 0)
            throw error(details);
    }

    detail::worker_handle::reference worker_;
    const libmq_job *native_;
};

// Closing it returns its jobs to the queue.
class worker : public detail::worker_handle
{
  public:
    worker() noexcept = default;
    worker(store &owner, name queue, const worker_options &chosen = {})
        : shared_handle(libmq_worker_open, owner.native(), queue, &chosen)
    {
    }

    void flush(timeout wait = forever)
    {
        call(libmq_worker_flush, native(), wait.count());
    }

    // Any thread may call this, to end a claim or a loop.
    void wakeup()
    {
        call(libmq_worker_wakeup, native());
    }

    // Returns nothing after the timeout, or a wakeup.
    std::optional<job> claim(timeout wait = forever)
    {
        const libmq_job *next = nullptr;
        if (!detail::wait_for(libmq_claim, native(), wait.count(), &next))
            return std::nullopt;
        return job(*this, next);
    }

    // A range that ends when a claim returns nothing.
    auto jobs(timeout wait = forever) &
    {
        return detail::stream([this, wait] { return claim(wait); });
    }
};

// ---- Transactions ----

// It includes all that its producer accepts while it lasts, and is aborted unless you commit it.
class transaction
{
  public:
    explicit transaction(producer &writer) : writer_(writer)
    {
        call(libmq_transaction_begin, writer.native(), nullptr);
    }

    // A commit also saves the consumer's positions, and an abort rewinds it.
    transaction(producer &writer, consumer &reader) : writer_(writer)
    {
        if (!reader.native())
            throw std::logic_error("the consumer is closed");
        call(libmq_transaction_begin, writer.native(), reader.native());
    }

    transaction(transaction &&other) noexcept : writer_(std::exchange(other.writer_, std::nullopt))
    {
    }
    transaction &operator=(transaction &&) = delete;

    ~transaction()
    {
        if (writer_)
            libmq_transaction_abort(writer_->native(), nullptr);
    }

    // Settles the job, which is finished if the transaction commits.
    void add(job &claimed)
    {
        claimed.settle([this](libmq_worker *holder, const libmq_job *fields, libmq_error *details) {
            return libmq_transaction_add_job(native(), holder, fields, details);
        });
    }

    void commit()
    {
        end(libmq_transaction_commit);
    }

    // This does nothing once the transaction has ended, as after a commit that threw.
    void abort()
    {
        if (writer_)
            end(libmq_transaction_abort);
    }

    // It then outlasts this object, until libmq_transaction_resolve().
    void prepare(name label)
    {
        end(libmq_transaction_prepare, label);
    }

  private:
    libmq_producer *native() const noexcept
    {
        return writer_ ? writer_->native() : nullptr;
    }

    template <typename Function, typename... Arguments>
    void end(Function function, Arguments... arguments)
    {
        if (!writer_)
            throw std::logic_error("the transaction has ended");
        libmq_error details;
        const int rc = function(native(), arguments..., &details);
        // Any other failure ends it too, and then the destructor must not abort the producer's
        // next.
        if (rc != LIBMQ_EINVAL && rc != LIBMQ_EEXIST)
            writer_.reset();
        if (rc != 0)
            throw error(details);
    }

    std::optional<producer::reference> writer_;
};

} // namespace libmq

#endif
