/* Copies what the library has read, so that Python may keep it for as long as it likes. */
#ifndef MESSAGE_H
#define MESSAGE_H

#include "native.h"

bool message_setup(PyObject *module);

/* Makes a libmq.Message. `topic` is its topic as a str, or NULL to make one. */
PyObject *new_message(const struct libmq_message *message, PyObject *topic);

#endif
