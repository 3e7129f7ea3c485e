#include "events.h"
#include "fields.h"
#include "message.h"

/* libmq_poll_many() gives no more. */
#define MAX_MESSAGES 1024

#define STRUCT struct libmq_consumer_options
static const char *const assignors[] = {"sticky", "range", "round_robin", NULL};
static const char *const isolations[] = {"read_committed", "read_uncommitted", NULL};
static const struct field option_fields[] = {
    FIELD(group, TEXT),          FIELD(name, TEXT),      FIELD(start_at_end, BOOL),
    CHOICE(assignor, assignors), SECONDS(stall_timeout), CHOICE(isolation, isolations),
    FIELD(bindings, TEXTS),      FIELD(may_miss, BOOL),  {0},
};
#undef STRUCT

static PyObject *consumer_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_consumer_options options = {.size = sizeof options};
    struct handle *store, *consumer;
    struct libmq_store *raw_store;
    struct libmq_consumer *raw;
    struct libmq_error err;
    PyObject *events, *given;
    if (!PyArg_ParseTuple(args, "O&OO", as_store, &store, &events, &given) ||
        !read_options(given, option_fields, &options) ||
        !(consumer = begin_open(CONSUMER, store, events, &raw_store, &options.events)))
        return NULL;
    WITHOUT_GIL(libmq_consumer_open(raw_store, &options, &raw, &err));
    return finish_open(consumer, events, raw, &err);
}

struct polling {
    size_t capacity;
    size_t count;
    const struct libmq_message *messages[MAX_MESSAGES];
};

static int wait_for_messages(void *raw, int64_t timeout_ms, void *context, struct libmq_error *err)
{
    struct polling *polling = context;
    return libmq_poll_many(raw, timeout_ms, polling->messages, polling->capacity, &polling->count,
                           err);
}

static PyObject *new_messages(const struct polling *polling)
{
    /* The messages of one poll are from one partition. */
    PyObject *topic = new_text(polling->messages[0]->topic);
    PyObject *list = topic ? PyList_New((Py_ssize_t)polling->count) : NULL;
    for (size_t i = 0; list && i < polling->count; i++) {
        PyObject *message = new_message(polling->messages[i], topic);
        if (!message || PyList_SetItem(list, (Py_ssize_t)i, message) != 0)
            Py_CLEAR(list);
    }
    Py_XDECREF(topic);
    return list;
}

/* Returns a list of messages, which is empty after a timeout. */
static PyObject *consumer_poll(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *consumer;
    struct polling polling;
    struct wait wait = {.call = wait_for_messages, .context = &polling, .is_wakeable = true};
    Py_ssize_t limit;
    if (!PyArg_ParseTuple(args, "O&nO&", as_consumer, &consumer, &limit, as_timeout,
                          &wait.timeout_ms))
        return NULL;
    if (limit < 1)
        return raise_code(LIBMQ_EINVAL, "limit must be 1 or more, not %zd", limit);
    polling.capacity = (size_t)Py_MIN(limit, MAX_MESSAGES);
    const enum wait_result result = handle_wait(consumer, &wait);
    if (result != WAIT_DONE)
        return result == WAIT_TIMED_OUT ? PyList_New(0) : NULL;
    PyObject *list = new_messages(&polling);
    if (!list) {
        /* There was no memory for the copies. Go back, or a commit would skip the messages. */
        const struct libmq_message *first = polling.messages[0];
        libmq_seek(consumer->raw, first->topic, first->partition, first->offset, NULL);
    }
    handle_leave(consumer);
    return list;
}

static int change(void *raw, const char *how, const char *topic, int32_t partition, int64_t to,
                  struct libmq_error *err)
{
    if (strcmp(how, "subscribe") == 0)
        return libmq_subscribe(raw, topic, err);
    if (strcmp(how, "subscribe_pattern") == 0)
        return libmq_subscribe_pattern(raw, topic, err);
    if (strcmp(how, "unsubscribe") == 0)
        return libmq_unsubscribe(raw, topic, err);
    if (strcmp(how, "assign") == 0)
        return libmq_assign(raw, topic, partition, err);
    if (strcmp(how, "pause") == 0)
        return libmq_pause(raw, topic, partition, err);
    if (strcmp(how, "resume") == 0)
        return libmq_resume(raw, topic, partition, err);
    if (strcmp(how, "seek_time") == 0)
        return libmq_seek_time(raw, topic, partition, to, err);
    return libmq_seek(raw, topic, partition, to, err);
}

/* Changes what the consumer reads. */
static PyObject *consumer_change(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *consumer;
    struct libmq_error err;
    const char *how, *topic;
    int32_t partition = LIBMQ_ALL_PARTITIONS;
    long long to = 0;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&sO&|O&L", as_consumer, &consumer, &how, as_optional_name, &topic,
                          as_partition, &partition, &to) ||
        !(raw = handle_enter(consumer)))
        return NULL;
    return handle_finish(consumer, WITHOUT_GIL(change(raw, how, topic, partition, to, &err)), &err);
}

/* Commits the consumer's positions, or one offset. */
static PyObject *commit(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *consumer;
    struct libmq_offset offset = {0};
    struct libmq_error err;
    long long next = 0;
    int waits;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&p|O&O&L", as_consumer, &consumer, &waits, as_name, &offset.topic,
                          as_partition, &offset.partition, &next) ||
        !(raw = handle_enter(consumer)))
        return NULL;
    offset.offset = next;
    const struct libmq_offset *offsets = offset.topic ? &offset : NULL;
    const int rc = WITHOUT_GIL(!waits    ? libmq_commit_async(raw, offsets, !!offsets, 0, &err)
                               : offsets ? libmq_commit_offsets(raw, offsets, 1, &err)
                                         : libmq_commit(raw, &err));
    return handle_finish(consumer, rc, &err);
}

static PyObject *is_caught_up(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *consumer;
    enum libmq_progress progress;
    struct libmq_error err;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&", as_consumer, &consumer) || !(raw = handle_enter(consumer)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_consumer_progress(raw, &progress, &err));
    handle_leave(consumer);
    return rc == 0 ? PyBool_FromLong(progress == LIBMQ_CAUGHT_UP) : raise_error(&err);
}

PyMethodDef consumer_functions[] = {
    FUNCTION(consumer_open), FUNCTION(consumer_poll), FUNCTION(consumer_change),
    FUNCTION(commit),        FUNCTION(is_caught_up),  {0},
};
