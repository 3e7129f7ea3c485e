#include "request.h"

#include "../mqctl/arguments.h"
#include "../mqctl/base64.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_PAGE 100
#define LONGEST_PAGE 100000

__attribute__((format(printf, 3, 0))) static void fail(struct request *request, unsigned status,
                                                       const char *format, va_list arguments)
{
    if (has_failed(request))
        return;
    request->error.code = LIBMQ_EINVAL;
    request->status = status;
    vsnprintf(request->error.message, sizeof request->error.message, format, arguments);
}

json_t *refuse(struct request *request, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail(request, MHD_HTTP_BAD_REQUEST, format, arguments);
    va_end(arguments);
    return NULL;
}

json_t *refuse_as(struct request *request, unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail(request, status, format, arguments);
    va_end(arguments);
    return NULL;
}

unsigned failure_status(const struct request *request)
{
    if (request->status)
        return request->status;
    switch (request->error.code) {
    case LIBMQ_EINVAL:
    case LIBMQ_ERANGE:
    case LIBMQ_ETOOBIG:
        return MHD_HTTP_BAD_REQUEST;
    case LIBMQ_ENOTOPIC:
    case LIBMQ_ENOPARTITION:
    case LIBMQ_ENOGROUP:
    case LIBMQ_ENOQUEUE:
    case LIBMQ_ENOTFOUND:
        return MHD_HTTP_NOT_FOUND;
    case LIBMQ_EEXIST:
    case LIBMQ_EBUSY:
    case LIBMQ_EMOVED:
    case LIBMQ_ENOTLEADER:
        return MHD_HTTP_CONFLICT;
    case LIBMQ_ENOSTORE:
    case LIBMQ_ENOOWNER:
    case LIBMQ_ETIMEDOUT:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    case LIBMQ_EFULL:
    case LIBMQ_ENOSPC:
        return MHD_HTTP_INSUFFICIENT_STORAGE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

/* ---- The query ---- */

struct libmq_bytes parameter_bytes(const struct request *request, const char *name)
{
    const char *value = NULL;
    size_t size = 0;
    MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name, strlen(name),
                                  &value, &size);
    return (struct libmq_bytes){size > 0 ? value : NULL, size};
}

const char *parameter_text(struct request *request, const char *name)
{
    const struct libmq_bytes value = parameter_bytes(request, name);
    if (!value.data || !memchr(value.data, '\0', value.size))
        return value.data;
    refuse(request, "the parameter \"%s\" can't hold a NUL", name);
    return NULL;
}

const char *parameter_required(struct request *request, const char *name)
{
    const char *text = parameter_text(request, name);
    if (!text)
        refuse(request, "the parameter \"%s\" is missing", name);
    return text ? text : "";
}

int64_t parameter_number(struct request *request, const char *name, int64_t max, int64_t absent)
{
    const char *text = parameter_text(request, name);
    int64_t number;
    if (text && parse_number(text, &number) && number <= max)
        return number;
    if (text)
        refuse(request, "\"%s\" takes a whole number from 0 to %" PRId64 ", not \"%.80s\"", name,
               max, text);
    return absent;
}

struct page parameter_page(struct request *request)
{
    const int64_t skip = parameter_number(request, "skip", INT32_MAX, 0);
    const int64_t limit = parameter_number(request, "limit", LONGEST_PAGE, USUAL_PAGE);
    return (struct page){(size_t)skip, (size_t)(skip + limit)};
}

/* ---- The body ---- */

json_t *field_of_type(struct request *request, const char *name, json_type type)
{
    static const char *const types[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "an array",
                                        [JSON_INTEGER] = "a whole number",
                                        [JSON_TRUE] = "true or false"};
    json_t *value = json_object_get(request->body, name);
    if (!value || json_is_null(value) || (type == JSON_TRUE && json_is_false(value)))
        return NULL;
    return json_typeof(value) == type ? value
                                      : refuse(request, "\"%s\" must be %s", name, types[type]);
}

bool field_switch(struct request *request, const char *name)
{
    return field_of_type(request, name, JSON_TRUE) != NULL;
}

int64_t field_number(struct request *request, const char *name, int64_t min, int64_t max,
                     int64_t absent)
{
    const json_t *value = field_of_type(request, name, JSON_INTEGER);
    const int64_t number = json_integer_value(value);
    if (value && (number < min || number > max))
        refuse(request, "\"%s\" must be from %" PRId64 " to %" PRId64, name, min, max);
    return value && !has_failed(request) ? number : absent;
}

const char *field_text(struct request *request, const json_t *value, const char *name)
{
    const struct libmq_bytes bytes = field_bytes(request, value, name);
    if (!bytes.data || !memchr(bytes.data, '\0', bytes.size))
        return bytes.data;
    refuse(request, "\"%s\" can't hold a NUL", name);
    return NULL;
}

struct libmq_bytes field_bytes(struct request *request, const json_t *value, const char *name)
{
    const json_t *text = json_object_size(value) == 1 ? json_object_get(value, "base64") : NULL;
    if (json_is_string(text)) {
        unsigned char *data = malloc(json_string_length(text) + 1);
        size_t size;
        json_t *kept = NULL;
        if (data && base64_decode(json_string_value(text), json_string_length(text), data, &size))
            kept = json_stringn_nocheck((const char *)data, size);
        else if (data)
            refuse(request, "\"%s\" is not base64", name);
        free(data);
        value = json_array_append_new(request->buffers, kept) == 0 ? kept : NULL;
        if (!value)
            refuse_as(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
    } else if (value && !json_is_string(value) && !json_is_null(value)) {
        refuse(request, "\"%s\" must be a string, {\"base64\": \"...\"} or null", name);
    }
    return (struct libmq_bytes){json_string_value(value), json_string_length(value)};
}

/* ---- Words for people ---- */

struct phrase counted(int64_t count, const char *noun)
{
    struct phrase phrase;
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    size_t at = 0;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            phrase.text[at++] = ',';
        phrase.text[at++] = digits[i];
    }
    snprintf(phrase.text + at, sizeof phrase.text - at, " %s%s", noun, count == 1 ? "" : "s");
    return phrase;
}
