/* Sets the module up, and turns the library's errors into exceptions. */
#include "handle.h"
#include "message.h"
#include "worker.h"

static _Thread_local PyThreadState *suspended;
static PyObject *error_factory;

void release_gil(void)
{
    suspended = PyEval_SaveThread();
}

int take_gil(int result)
{
    PyEval_RestoreThread(suspended);
    return result;
}

PyObject *new_error(const struct libmq_error *err)
{
    return PyObject_CallFunction(error_factory, "iyiyiLL", err->code, err->message,
                                 err->system_error, err->topic, err->partition,
                                 (long long)err->first_offset, (long long)err->end_offset);
}

PyObject *raise_error(const struct libmq_error *err)
{
    PyObject *error = new_error(err);
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return NULL;
}

PyObject *raise_code(int code, const char *format, ...)
{
    struct libmq_error err = {.code = code,
                              .partition = -1,
                              .first_offset = LIBMQ_OFFSET_NONE,
                              .end_offset = LIBMQ_OFFSET_NONE};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err.message, sizeof err.message, format, arguments);
    va_end(arguments);
    return raise_error(&err);
}

static bool add_functions(PyObject *module)
{
    PyMethodDef *const tables[] = {handle_functions,
                                   store_functions,
                                   topic_functions,
                                   group_functions,
                                   queue_functions,
                                   producer_functions,
                                   transaction_functions,
                                   consumer_functions,
                                   worker_functions,
                                   event_functions,
                                   NULL};
    for (PyMethodDef *const *table = tables; *table; table++)
        if (PyModule_AddFunctions(module, *table) != 0)
            return false;
    return true;
}

static bool add_constants(PyObject *module)
{
    static const struct {
        const char *name;
        int value;
    } constants[] = {
#define CONSTANT(name) {#name, LIBMQ_##name}
        CONSTANT(OFFSET_START), CONSTANT(OFFSET_END),       CONSTANT(QUEUE_PAUSE),
        CONSTANT(QUEUE_RESUME), CONSTANT(QUEUE_PURGE),      CONSTANT(JOB_CANCEL),
        CONSTANT(JOB_RETRY),    CONSTANT(JOB_FORCE_CANCEL), CONSTANT(JOB_FORCE_RETRY),
        CONSTANT(EVENT_ACK),    CONSTANT(EVENT_ROOM),       CONSTANT(UNLIMITED),
    };
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) != 0)
            return false;
    return PyModule_AddStringConstant(module, "VERSION", libmq_version()) == 0;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "libmq._native",
                                     .m_size = -1};
    PyObject *errors = PyImport_ImportModule("libmq._errors");
    error_factory = errors ? PyObject_GetAttrString(errors, "from_library") : NULL;
    Py_XDECREF(errors);
    PyObject *module = error_factory ? PyModule_Create(&definition) : NULL;
    if (module && !(handle_setup(module) && message_setup(module) && worker_setup(module) &&
                    add_functions(module) && add_constants(module)))
        Py_CLEAR(module);
    return module;
}
