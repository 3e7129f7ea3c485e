#include "events.h"
#include "fields.h"
#include "records.h"

/* A batch is produced in runs of this many records, and signal handlers run between them. */
#define RUN_RECORDS 4096
/* How many records go to the library in one call. */
#define CALL_RECORDS 64

#define STRUCT struct libmq_producer_options
static const struct field option_fields[] = {FIELD(name, TEXT), SECONDS(transaction_timeout), {0}};
#undef STRUCT

static PyObject *producer_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_producer_options options = {.size = sizeof options};
    struct handle *store, *producer;
    struct libmq_store *raw_store;
    struct libmq_producer *raw;
    struct libmq_error err;
    PyObject *events, *given;
    int64_t timeout_ms;
    if (!PyArg_ParseTuple(args, "O&OOO&", as_store, &store, &events, &given, as_timeout,
                          &timeout_ms) ||
        !read_options(given, option_fields, &options) ||
        !(producer = begin_open(PRODUCER, store, events, &raw_store, &options.events)))
        return NULL;
    producer->room_timeout_ms = timeout_ms < 0 ? INT64_MAX : timeout_ms;
    options.timeout_ms =
        timeout_ms == 0 ? LIBMQ_NO_WAIT : Py_MIN(producer->room_timeout_ms, WAIT_STEP_MS);
    options.acks = options.events;
    WITHOUT_GIL(libmq_producer_open(raw_store, &options, &raw, &err));
    return finish_open(producer, events, raw, &err);
}

struct sending {
    struct handle *producer;
    const char *topic;
    int32_t partition;
    int waits; /* for the ack of its one record */
    struct records records;
    size_t accepted;
    struct libmq_ack ack;
};

static struct libmq_record record_at(const struct records *records, size_t number)
{
    struct libmq_record record = records->common;
    record.key = records->items[number].key;
    record.value = records->items[number].value;
    return record;
}

/* These two run without the GIL. */
static int send_and_wait(void *raw, struct sending *sending, struct libmq_error *err)
{
    const struct libmq_record record = record_at(&sending->records, 0);
    const struct libmq_ack *ack;
    const int rc = libmq_produce_wait(raw, sending->topic, sending->partition, &record,
                                      LIBMQ_FOREVER, &ack, err);
    if (rc == 0) {
        sending->ack = *ack;
        sending->accepted = 1;
    }
    return rc;
}

static int send_run(void *raw, struct sending *sending, struct libmq_error *err)
{
    struct libmq_record records[CALL_RECORDS];
    const size_t end = Py_MIN(sending->records.count, sending->accepted + RUN_RECORDS);
    int rc = 0;
    while (rc == 0 && sending->accepted < end) {
        const size_t count = Py_MIN(end - sending->accepted, CALL_RECORDS);
        size_t accepted;
        for (size_t i = 0; i < count; i++)
            records[i] = record_at(&sending->records, sending->accepted + i);
        rc = libmq_produce_many(raw, sending->topic, sending->partition, records, count, &accepted,
                                err);
        sending->accepted += accepted;
    }
    return rc;
}

/* The library waits one step for room, and this repeats that up to the producer's timeout. */
static bool send_all(struct sending *sending)
{
    int64_t waited_ms = 0;
    for (;;) {
        struct libmq_error err;
        void *raw = handle_enter(sending->producer);
        if (!raw)
            return false;
        const size_t before = sending->accepted;
        const int64_t began = monotonic_ms();
        const int rc = WITHOUT_GIL((sending->waits ? send_and_wait : send_run)(raw, sending, &err));
        handle_leave(sending->producer);
        if (sending->accepted == sending->records.count)
            return true;
        const int64_t took_ms = monotonic_ms() - began;
        const bool is_stuck = sending->accepted == before;
        waited_ms = is_stuck ? waited_ms + took_ms : 0;
        /* A refusal that came before the step was over is one that waiting would not cure. */
        const bool gives_up = is_stuck && (took_ms < WAIT_STEP_MS - 1 ||
                                           waited_ms >= sending->producer->room_timeout_ms);
        if (rc != 0 && (rc != LIBMQ_EFULL || gives_up)) {
            const size_t used = strlen(err.message);
            if (rc == LIBMQ_EFULL && waited_ms > took_ms)
                snprintf(err.message + used, sizeof err.message - used,
                         " (the producer waited %lld ms in all)", (long long)waited_ms);
            raise_error(&err);
            return false;
        }
        if (PyErr_CheckSignals() != 0)
            return false;
    }
}

static PyObject *send_one(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct sending sending = {0};
    PyObject *key, *value, *headers, *options;
    const bool sent = PyArg_ParseTuple(args, "O&O&O&OOOOp", as_producer, &sending.producer, as_name,
                                       &sending.topic, as_partition, &sending.partition, &key,
                                       &value, &headers, &options, &sending.waits) &&
                      records_read_one(&sending.records, key, value, headers, options) &&
                      send_all(&sending);
    records_free(&sending.records);
    if (sent && sending.waits)
        return Py_BuildValue("iL", sending.ack.partition, (long long)sending.ack.offset);
    return sent ? Py_NewRef(Py_None) : NULL;
}

/* Gives the exception that is being raised the attribute `accepted`. */
static void note_accepted(size_t accepted)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *count = PyLong_FromSize_t(accepted);
    if (!count || PyObject_SetAttrString(error, "accepted", count) != 0)
        PyErr_Clear();
    Py_XDECREF(count);
    PyErr_Restore(type, error, traceback);
}

static PyObject *send_many(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct sending sending = {0};
    PyObject *items;
    const bool sent =
        PyArg_ParseTuple(args, "O&O&O&O!", as_producer, &sending.producer, as_name, &sending.topic,
                         as_partition, &sending.partition, &PyTuple_Type, &items) &&
        records_read_many(&sending.records, items) && send_all(&sending);
    records_free(&sending.records);
    if (sent)
        Py_RETURN_NONE;
    note_accepted(sending.accepted);
    return NULL;
}

static int wait_for_flush(void *raw, int64_t timeout_ms, void *context, struct libmq_error *err)
{
    struct handle *producer = *(struct handle **)context;
    const int rc = libmq_flush(raw, timeout_ms, err);
    if (rc != 0 && rc != LIBMQ_ETIMEDOUT)
        producer->reports++;
    return rc;
}

static PyObject *producer_flush(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *producer;
    struct wait wait = {.call = wait_for_flush, .context = &producer};
    if (!PyArg_ParseTuple(args, "O&O&", as_producer, &producer, as_timeout, &wait.timeout_ms))
        return NULL;
    return handle_wait_for(producer, &wait, "the records");
}

/* Returns the number of the next record that has failed, or None. */
static PyObject *take_failure(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *producer;
    const struct libmq_ack *ack;
    struct libmq_error err;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&", as_producer, &producer) || !(raw = handle_enter(producer)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_poll_ack(raw, 0, &ack, &err));
    if (rc == LIBMQ_ETIMEDOUT)
        return handle_finish(producer, 0, NULL);
    if (rc == 0)
        producer->reports++;
    return finish_count(producer, rc, &err, rc == 0 ? (int64_t)ack->token : 0);
}

static PyObject *count_reports(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *producer;
    return PyArg_ParseTuple(args, "O&", as_producer, &producer)
               ? PyLong_FromUnsignedLong(producer->reports)
               : NULL;
}

static PyObject *producer_stored(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *producer;
    struct libmq_error err;
    const char *topic;
    int32_t partition;
    int64_t count = 0;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&O&", as_producer, &producer, as_name, &topic, as_partition,
                          &partition) ||
        !(raw = handle_enter(producer)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_producer_stored(raw, topic, partition, &count, &err));
    return finish_count(producer, rc, &err, count);
}

PyMethodDef producer_functions[] = {
    FUNCTION(producer_open),   FUNCTION(send_one),
    FUNCTION(send_many),       FUNCTION(producer_flush),
    FUNCTION(take_failure),    FUNCTION(count_reports),
    FUNCTION(producer_stored), {0},
};
