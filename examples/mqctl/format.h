/* The text of --format, which says how to print a message. */
#ifndef MQCTL_FORMAT_H
#define MQCTL_FORMAT_H

#include "output.h"

enum status format_check(const char *format);

/* `format` has passed format_check(). */
void format_message(struct output *output, const char *format, const struct libmq_message *message);

#endif
