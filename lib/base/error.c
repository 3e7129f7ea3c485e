#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

LMQ_PRINTF(3, 0) static void fill(struct libmq_error *err, int code, const char *format, va_list ap)
{
    err->code = code;
    err->system_error = 0;
    lmq_error_range(err, LIBMQ_OFFSET_NONE, LIBMQ_OFFSET_NONE);
    lmq_error_place(err, "", -1);
    vsnprintf(err->message, sizeof err->message, format, ap);
}

static void extend(char *message, size_t capacity, const char *more)
{
    strncat(message, more, capacity - strlen(message) - 1);
}

void lmq_error_set(struct libmq_error *err, int code, const char *format, ...)
{
    if (!err)
        return;
    va_list ap;
    va_start(ap, format);
    fill(err, code, format, ap);
    va_end(ap);
}

int lmq_system_code(int number)
{
    if (number == ENOSPC || number == EDQUOT)
        return LIBMQ_ENOSPC;
    return number == ENOMEM ? LIBMQ_ENOMEM : LIBMQ_EIO;
}

void lmq_error_set_system(struct libmq_error *err, int number, const char *format, ...)
{
    if (!err)
        return;
    va_list ap;
    va_start(ap, format);
    fill(err, lmq_system_code(number), format, ap);
    va_end(ap);
    err->system_error = number;
    extend(err->message, sizeof err->message, ": ");
    extend(err->message, sizeof err->message, strerror(number));
}

void lmq_error_prefix(struct libmq_error *err, const char *format, ...)
{
    if (!err)
        return;
    char message[sizeof err->message];
    va_list ap;
    va_start(ap, format);
    vsnprintf(message, sizeof message, format, ap);
    va_end(ap);
    extend(message, sizeof message, ": ");
    extend(message, sizeof message, err->message);
    memcpy(err->message, message, strlen(message) + 1);
}

void lmq_error_place(struct libmq_error *err, const char *topic, int32_t partition)
{
    if (!err)
        return;
    snprintf(err->topic, sizeof err->topic, "%s", topic);
    err->partition = partition;
}

void lmq_error_range(struct libmq_error *err, int64_t first_offset, int64_t end_offset)
{
    if (!err)
        return;
    err->first_offset = first_offset;
    err->end_offset = end_offset;
}

int lmq_error_copy(struct libmq_error *err, const struct libmq_error *from)
{
    if (err)
        *err = *from;
    return from->code;
}

struct lmq_quoted lmq_quote(const char *text)
{
    struct lmq_quoted out = {"\""};
    size_t used = 1;
    for (; *text && used < sizeof out.text - 16; text++) {
        const unsigned char c = (unsigned char)*text;
        if (c < 0x20 || c == 0x7f)
            used += (size_t)snprintf(out.text + used, 5, "\\x%02x", c);
        else
            out.text[used++] = *text;
    }
    /* Finish a UTF-8 sequence rather than cut it. */
    for (int i = 0; i < 3 && (*text & 0xc0) == 0x80; i++)
        out.text[used++] = *text++;
    snprintf(out.text + used, 5, "%s", *text ? "...\"" : "\"");
    return out;
}

const char *libmq_strerror(int code)
{
    static const char *const texts[] = {
        [0] = "success",
        [-LIBMQ_EINVAL] = "invalid argument",
        [-LIBMQ_ENOMEM] = "out of memory",
        [-LIBMQ_EIO] = "a system call failed",
        [-LIBMQ_ENOSPC] = "the disk is full",
        [-LIBMQ_ETIMEDOUT] = "timed out",
        [-LIBMQ_EAGAIN] = "try again",
        [-LIBMQ_EWOKEN] = "woken by another thread",
        [-LIBMQ_ECLOSED] = "the store is closed",
        [-LIBMQ_EFORKED] = "the handle belongs to the parent process",
        [-LIBMQ_ELOCKED] = "the store is locked",
        [-LIBMQ_EREADONLY] = "the store is open read-only",
        [-LIBMQ_ENOSTORE] = "not a store",
        [-LIBMQ_EUNSUPPORTED] = "not supported by this build",
        [-LIBMQ_ENOTOPIC] = "no such topic",
        [-LIBMQ_ENOPARTITION] = "no such partition",
        [-LIBMQ_ENOGROUP] = "no such group",
        [-LIBMQ_EEXIST] = "already exists",
        [-LIBMQ_ERANGE] = "offset out of range",
        [-LIBMQ_ETOOBIG] = "a limit was exceeded",
        [-LIBMQ_EFULL] = "no room for the record",
        [-LIBMQ_ECORRUPT] = "damaged data",
        [-LIBMQ_ENOTWRITTEN] = "records were not written",
        [-LIBMQ_EUNKNOWN] = "records may or may not be stored",
        [-LIBMQ_ENOTOWNER] = "the consumer does not hold the partition",
        [-LIBMQ_ELOST] = "records were deleted before they were read",
        [-LIBMQ_EBUSY] = "it is in use",
        [-LIBMQ_ESTALE] = "the group or the store has changed",
        [-LIBMQ_ECANCELED] = "cancelled",
        [-LIBMQ_EEXPIRED] = "the lease or the slice has expired",
        [-LIBMQ_EFENCED] = "the producer or the leader was replaced",
        [-LIBMQ_EABORTED] = "the transaction was aborted",
        [-LIBMQ_ESEQUENCE] = "the batch is out of sequence",
        [-LIBMQ_ENOTFOUND] = "no such producer, transaction or job",
        [-LIBMQ_ENOQUEUE] = "no such queue",
        [-LIBMQ_ENOOWNER] = "no process has the store open for writing",
        [-LIBMQ_ENOTLEADER] = "this replica is not the leader, or is not ready",
        [-LIBMQ_EDIVERGED] = "the follower has data that is not its leader's",
        [-LIBMQ_EMOVED] = "another store owns the partition",
    };
    const int count = (int)(sizeof texts / sizeof *texts);
    return code <= 0 && code > -count ? texts[-code] : "unknown error code";
}
