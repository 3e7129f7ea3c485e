#include "document.h"

#include "escape.h"
#include "record_json.h"

#include <stdlib.h>
#include <string.h>

static char *allocate(uint64_t size)
{
    return size < SIZE_MAX ? malloc((size_t)size) : NULL;
}

/* Frees the text. */
static json_t *load(char *text, const char *end)
{
    json_t *value = json_loadb(text, (size_t)(end - text), JSON_DECODE_ANY, NULL);
    free(text);
    return value;
}

json_t *document_bytes(struct libmq_bytes bytes)
{
    char *text = allocate((uint64_t)bytes.size * RECORD_JSON_MAX_ESCAPE + RECORD_JSON_MAX_FRAME);
    return text ? load(text, record_json_put_bytes(text, bytes)) : NULL;
}

json_t *document_path(const char *path)
{
    return document_bytes((struct libmq_bytes){path, strlen(path)});
}

json_t *document_name(const char *name)
{
    return *name ? document_path(name) : json_null();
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

json_t *document_record(const struct libmq_message *record)
{
    char *text = allocate(record_json_bound(record));
    return text ? load(text, record_json_put(text, record, false)) : NULL;
}

json_t *document_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *document_set(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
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

enum status document_print_message(struct output *output, const struct libmq_message *message)
{
    char usual[16 * 1024];
    const uint64_t size = record_json_bound(message) + strlen("\n");
    char *text = size <= sizeof usual ? usual : allocate(size);
    if (!text)
        return FAIL("out of memory");
    char *end = record_json_put(text, message, true);
    *end++ = '\n';
    output_add(output, text, (size_t)(end - text));
    if (text != usual)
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
