/* Filling a struct libmq_error. Each call accepts a NULL `err`. Macros give the code, so a
 * failure is one statement: `return lmq_fail(err, LIBMQ_EINVAL, "...")`. */
#ifndef LMQ_BASE_ERROR_H
#define LMQ_BASE_ERROR_H

#include <libmq.h>

#define LMQ_PRINTF(text, first) __attribute__((format(printf, text, first)))

LMQ_PRINTF(3, 4) void lmq_error_set(struct libmq_error *err, int code, const char *format, ...);
LMQ_PRINTF(3, 4)
void lmq_error_set_system(struct libmq_error *err, int number, const char *format, ...);

/* The code that stands for an errno. */
int lmq_system_code(int number);

/* These are macros so that the compiler and the analyser see which code comes back. */
#define lmq_fail(err, code, ...) (lmq_error_set(err, code, __VA_ARGS__), (code))
#define lmq_fail_memory(err) lmq_fail(err, LIBMQ_ENOMEM, "out of memory")
#define lmq_fail_null(err, name) lmq_fail(err, LIBMQ_EINVAL, "`%s` is NULL", name)

/* Ends the message with the text of the errno `number`. */
#define lmq_fail_system(err, number, ...)                                                          \
    (lmq_error_set_system(err, number, __VA_ARGS__), lmq_negative(lmq_system_code(number)))

static inline int lmq_negative(int code)
{
    if (code >= 0)
        __builtin_unreachable();
    return code;
}

/* Puts context in front of the message. */
LMQ_PRINTF(2, 3) void lmq_error_prefix(struct libmq_error *err, const char *format, ...);

void lmq_error_place(struct libmq_error *err, const char *topic, int32_t partition);
void lmq_error_range(struct libmq_error *err, int64_t first_offset, int64_t end_offset);
int lmq_error_copy(struct libmq_error *err, const struct libmq_error *from);

/* A user's text made fit for a message: one line, and short. Use as `lmq_quote(name).text`. */
struct lmq_quoted {
    char text[320];
};
struct lmq_quoted lmq_quote(const char *text);

#endif
