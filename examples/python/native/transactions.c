#include "fields.h"
#include "worker.h"

static PyObject *transaction_begin(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *producer, *consumer = NULL;
    struct libmq_error err;
    void *raw, *raw_consumer = NULL;
    if (!PyArg_ParseTuple(args, "O&|O&", as_producer, &producer, as_consumer, &consumer) ||
        !(raw = handle_enter(producer)))
        return NULL;
    /* A begin could rewind the last transaction's consumer, on which this thread has no turn.
     * It leaves the consumer of a prepared one alone. */
    if (producer->consumer && producer->consumer != consumer && !producer->is_prepared) {
        handle_leave(producer);
        return raise_code(LIBMQ_EINVAL, "the producer already has a transaction");
    }
    if (consumer && !(raw_consumer = handle_enter(consumer))) {
        handle_leave(producer);
        return NULL;
    }
    const int rc = WITHOUT_GIL(libmq_transaction_begin(raw, raw_consumer, &err));
    struct handle *last = producer->consumer;
    if (rc == 0) {
        producer->consumer = (struct handle *)Py_XNewRef((PyObject *)consumer);
        producer->is_prepared = false;
    }
    if (consumer)
        handle_leave(consumer);
    handle_leave(producer);
    if (rc != 0)
        return raise_error(&err);
    Py_XDECREF(last);
    Py_RETURN_NONE;
}

/* Commits, aborts, or prepares under a label. */
static PyObject *transaction_end(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *producer, *consumer;
    struct libmq_error err;
    const char *label = NULL;
    int commits;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&p|O&", as_producer, &producer, &commits, as_name, &label) ||
        !(raw = handle_enter(producer)))
        return NULL;
    if (!handle_enter_consumer_of(producer, &consumer)) {
        handle_leave(producer);
        return NULL;
    }
    const int rc = WITHOUT_GIL(label     ? libmq_transaction_prepare(raw, label, &err)
                               : commits ? libmq_transaction_commit(raw, &err)
                                         : libmq_transaction_abort(raw, &err));
    const bool is_over = rc == LIBMQ_EABORTED || (rc == 0 && !label);
    producer->is_prepared |= rc == 0 && label;
    if (is_over)
        producer->consumer = NULL;
    if (consumer)
        handle_leave(consumer);
    handle_leave(producer);
    if (is_over)
        Py_XDECREF(consumer);
    return rc == 0 ? Py_NewRef(Py_None) : raise_error(&err);
}

static PyObject *transaction_add_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *producer;
    struct lease *lease;
    struct libmq_error err;
    void *raw, *worker;
    if (!PyArg_ParseTuple(args, "O&O&", as_producer, &producer, as_lease, &lease) ||
        !(raw = handle_enter(producer)))
        return NULL;
    if (!(worker = lease_enter(lease))) {
        handle_leave(producer);
        return NULL;
    }
    const int rc = WITHOUT_GIL(libmq_transaction_add_job(raw, worker, lease->job, &err));
    handle_leave(producer);
    return lease_settled(lease, rc, &err);
}

static PyObject *transaction_resolve(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_error err;
    const char *label;
    int commits;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&p", as_store, &store, as_name, &label, &commits) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_transaction_resolve(raw, label, commits, &err));
    return handle_finish(store, rc, &err);
}

static PyObject *new_transaction(const void *item)
{
#define STRUCT struct libmq_transaction_info
    static const char *const states[] = {"",         "open",     "prepared", "committing",
                                         "aborting", "in_doubt", NULL};
    static const struct field fields[] = {
        CHOICE(state, states), FIELD(label, TEXT), FIELD(producer, TEXT), FIELD(began, INT64), {0},
    };
#undef STRUCT
    return new_dict(item, fields);
}

static PyObject *transaction_list(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_transaction_info *list;
    struct libmq_error err;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&", as_store, &store) || !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_transaction_list(raw, &list, &err));
    return finish_list(store, rc, &err, list, new_transaction);
}

PyMethodDef transaction_functions[] = {
    FUNCTION(transaction_begin),   FUNCTION(transaction_end),  FUNCTION(transaction_add_job),
    FUNCTION(transaction_resolve), FUNCTION(transaction_list), {0},
};
