#include "record_json.h"

#include "base64.h"
#include "characters.h"
#include "moment.h"
#include "output.h"

#include <string.h>

#define PUT(at, literal) ((char *)memcpy(at, literal, sizeof(literal) - 1) + sizeof(literal) - 1)

/* Returns NULL for a byte that text does not hold. ESC is for the colours in a log. */
static char *put_escape(char *at, unsigned char byte)
{
    switch (byte) {
    case '"':
        return PUT(at, "\\\"");
    case '\\':
        return PUT(at, "\\\\");
    case '\t':
        return PUT(at, "\\t");
    case '\n':
        return PUT(at, "\\n");
    case '\r':
        return PUT(at, "\\r");
    case 0x1b:
        return PUT(at, "\\u001B");
    default:
        return NULL;
    }
}

/* Returns NULL if the bytes are not text. */
static char *put_string(char *at, const unsigned char *data, size_t size)
{
    *at++ = '"';
    for (size_t length; size > 0 && at; data += length, size -= length) {
        if (*data >= 0x80) {
            length = characters_first_length(data, size);
            at = length > 0 ? mempcpy(at, data, length) : NULL;
        } else if ((length = characters_copy_plain(at, data, size)) > 0) {
            at += length;
        } else {
            at = put_escape(at, data[length++]);
        }
    }
    return at ? PUT(at, "\"") : NULL;
}

char *record_json_put_bytes(char *at, struct libmq_bytes bytes)
{
    if (!bytes.data)
        return PUT(at, "null");
    char *end = put_string(at, bytes.data, bytes.size);
    if (end)
        return end;
    at = base64_encode(PUT(at, "{\"base64\":\""), bytes.data, bytes.size);
    return PUT(at, "\"}");
}

uint64_t record_json_bound(const struct libmq_message *record)
{
    uint64_t bytes = (uint64_t)record->key.size + record->value.size;
    bytes += record->topic ? strlen(record->topic) : 0;
    for (size_t i = 0; i < record->header_count; i++)
        bytes += (uint64_t)record->headers[i].name.size + record->headers[i].value.size;
    return bytes * RECORD_JSON_MAX_ESCAPE + (record->header_count + 1) * RECORD_JSON_MAX_FRAME;
}

char *record_json_put(char *at, const struct libmq_message *record, bool has_place)
{
    *at++ = '{';
    if (has_place) {
        const struct libmq_bytes topic = {record->topic, strlen(record->topic)};
        at = record_json_put_bytes(PUT(at, "\"topic\":"), topic);
        at = output_format_number(PUT(at, ",\"partition\":"), record->partition);
        *at++ = ',';
    }
    at = output_format_number(PUT(at, "\"offset\":"), record->offset);
    at = output_format_number(PUT(at, ",\"timestamp\":"), record->timestamp);
    if (moment_doubt(record->timestamp) || moment_doubt_due(record->headers, record->header_count))
        at = PUT(at, ",\"timestamp_unit\":\"ms\"");
    at = record_json_put_bytes(PUT(at, ",\"key\":"), record->key);
    at = record_json_put_bytes(PUT(at, ",\"value\":"), record->value);
    at = PUT(at, ",\"headers\":[");
    for (size_t i = 0; i < record->header_count; i++) {
        if (i > 0)
            *at++ = ',';
        at = record_json_put_bytes(PUT(at, "{\"name\":"), record->headers[i].name);
        at = record_json_put_bytes(PUT(at, ",\"value\":"), record->headers[i].value);
        *at++ = '}';
    }
    return PUT(at, "]}");
}
