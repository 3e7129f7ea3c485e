#include "document.h"

#include "escape.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool has_controls(const unsigned char *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if ((data[i] < ' ' && data[i] != '\t' && data[i] != '\n' && data[i] != '\r') ||
            data[i] == 0x7f)
            return true;
    return false;
}

static json_t *base64(const unsigned char *data, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = malloc((size + 2) / 3 * 4 + 1);
    if (!text)
        return NULL;
    size_t length = 0;
    for (size_t at = 0; at < size; at += 3) {
        const size_t count = MIN(size - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            text[length++] = (char)(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
    }
    json_t *value = json_pack("{s:s%}", "base64", text, length);
    free(text);
    return value;
}

json_t *document_bytes(struct libmq_bytes bytes)
{
    if (!bytes.data)
        return json_null();
    /* Jansson refuses what is not UTF-8. */
    json_t *text =
        has_controls(bytes.data, bytes.size) ? NULL : json_stringn(bytes.data, bytes.size);
    return text ? text : base64(bytes.data, bytes.size);
}

json_t *document_path(const char *path)
{
    return document_bytes((struct libmq_bytes){path, strlen(path)});
}

json_t *document_message(const char *message)
{
    char *text = escape_copy(message, ESCAPE_CONTROLS);
    json_t *value = json_string(text);
    free(text);
    return value;
}

json_t *document_number(int64_t number)
{
    return number < 0 ? json_null() : json_integer(number);
}

json_t *document_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

enum status document_print(const char *before, json_t *value, const char *after)
{
    char *text = json_dumps(value, JSON_ENSURE_ASCII);
    json_decref(value);
    if (!text)
        return FAIL("out of memory");
    printf("%s%s%s", before, text, after);
    free(text);
    return STATUS_OK;
}

enum status document_fail(const char *store, const struct libmq_error *err)
{
    const enum status status = check(err->code, err);
    json_t *failure = json_pack("{s:o, s:o}", "store", document_path(store), "error",
                                document_message(err->message));
    return first_failure(status, document_print("", failure, "\n"));
}
