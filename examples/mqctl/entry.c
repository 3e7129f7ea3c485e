/* Nothing is guessed: a field that was passed over, or a number turned into text, would be stored
 * wrong for good. */
#include "entry.h"

#include "base64.h"
#include "moment.h"
#include "record_json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BOM "\xef\xbb\xbf"
/* A header takes five at most. One with too many headers should still get to hear of that limit. */
#define MAX_TOKENS (16 * LIBMQ_MAX_HEADERS)
#define MAX_SHOWN_NAME 80
#define NO_TIMESTAMP (-1)
#define ONE_A_LINE "--json takes one object a line"
#define GIVE_MILLISECONDS                                                                          \
    "give milliseconds, or confirm that it is in milliseconds with \"timestamp_unit\": \"ms\""

#define REFUSE(entry, format, ...)                                                                 \
    FAIL("stopped at line %" PRIu64 ": " format, (entry)->line, __VA_ARGS__)

#define NAME(literal)                                                                              \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
/* The arguments for %.*s. */
#define SHOWN(name) (int)MIN((name).size, MAX_SHOWN_NAME), (const char *)(name).data

enum {
    KEY,
    VALUE,
    HEADERS,
    TIMESTAMP,
    TIMESTAMP_UNIT,
    PARTITION,
    TOPIC,
    OFFSET,
    FIELDS
};
enum {
    HEADER_NAME,
    HEADER_VALUE,
    HEADER_FIELDS
};

/* Where a value stands, for messages. */
struct place {
    const char *field;
    bool is_in_header;
    size_t header;
};

size_t entry_max_length(size_t max_message_bytes)
{
    const uint64_t length = (uint64_t)max_message_bytes * RECORD_JSON_MAX_ESCAPE +
                            (uint64_t)LIBMQ_MAX_HEADERS * RECORD_JSON_MAX_FRAME;
    return (size_t)(length < SIZE_MAX / 2 ? length : SIZE_MAX / 2);
}

/* Any line may start with a byte order mark, since files get joined with cat(1). */
static size_t count_leading_blanks(struct libmq_bytes text)
{
    const char *data = text.data;
    size_t at = text.size >= strlen(BOM) && memcmp(data, BOM, strlen(BOM)) == 0 ? strlen(BOM) : 0;
    while (at < text.size && (data[at] == ' ' || data[at] == '\t' || data[at] == '\r'))
        at++;
    return at;
}

bool entry_is_blank(struct libmq_bytes text)
{
    return count_leading_blanks(text) == text.size;
}

static const char *kind_of(const struct token *value)
{
    static const char *const kinds[] = {
        [TOKEN_OBJECT] = "an object",
        [TOKEN_ARRAY] = "an array",
        [TOKEN_STRING] = "a string",
        [TOKEN_INTEGER] = "a number",
        [TOKEN_REAL] = "a number with a point or exponent",
        [TOKEN_TRUE] = "true",
        [TOKEN_FALSE] = "false",
        [TOKEN_NULL] = "null",
    };
    return value ? kinds[value->kind] : "missing";
}

static const char *advice_on(enum tokens_result result, struct libmq_bytes text)
{
    switch (result) {
    case TOKENS_CUT_SHORT:
        return "; the line is cut short or pretty-printed, and " ONE_A_LINE ", as jq -c writes";
    case TOKENS_MORE_FOLLOWS:
        return memchr(text.data, '\r', text.size) ? "; only LF and CRLF end a line, not a CR alone"
                                                  : "; " ONE_A_LINE ", and nothing after it";
    case TOKENS_BAD_UTF8:
        return "; convert text to UTF-8 with iconv, and give other bytes as {\"base64\": \"...\"}";
    default:
        return "";
    }
}

static enum status load_object(struct entry *entry, struct libmq_bytes text)
{
    const size_t skipped = count_leading_blanks(text);
    const char *data = (const char *)text.data + skipped;
    const size_t size = text.size - skipped;
    if (size > 0 && *data == '[')
        return REFUSE(entry, "it starts an array, but %s; convert it with jq -c '.[]'", ONE_A_LINE);

    const enum tokens_result result =
        tokens_parse(&entry->tokens, (struct libmq_bytes){data, size}, MAX_TOKENS);
    if (result == TOKENS_OK && *data == '{')
        return STATUS_OK;
    if (result == TOKENS_NO_MEMORY)
        return FAIL("out of memory");
    if (memchr(data, '\0', size))
        return REFUSE(entry, "it holds NUL bytes, as %s does; convert it to UTF-8 with iconv",
                      "UTF-16 or UTF-32");
    if (size == 0 || *data != '{')
        return REFUSE(entry, "it does not start with \"{\", and %s", ONE_A_LINE);
    return REFUSE(entry, "bad JSON at byte %zu: %s%s", skipped + entry->tokens.position,
                  entry->tokens.problem, advice_on(result, text));
}

/* One of the two is not empty. */
static bool is_same(struct libmq_bytes a, struct libmq_bytes b)
{
    return a.size == b.size && *(const char *)a.data == *(const char *)b.data &&
           memcmp(a.data, b.data, a.size) == 0;
}

/* Puts each member of the object in the element of `fields` that has its name's index. Sets
 * *unknown to a member with another name, or to NULL. */
static enum status sort_fields(const struct entry *entry, const struct token *object,
                               const struct libmq_bytes *names, size_t count,
                               const struct token **fields, const struct token **unknown)
{
    *unknown = NULL;
    for (const struct token *each = object + 1; each < object + object->span; each += each->span) {
        size_t index = 0;
        while (index < count && !is_same(names[index], each->name))
            index++;
        if (index == count) {
            *unknown = each;
            break;
        }
        if (fields[index])
            return REFUSE(entry, "duplicate object key \"%.*s\"", SHOWN(each->name));
        fields[index] = each;
    }
    return STATUS_OK;
}

/* NULL if the field is null or left out. */
static const struct token *optional(const struct token *field)
{
    return field && field->kind != TOKEN_NULL ? field : NULL;
}

static enum status read_bytes(const struct entry *entry, const struct token *value,
                              struct place place, struct libmq_bytes *bytes)
{
    if (value && (value->kind == TOKEN_STRING || value->kind == TOKEN_NULL)) {
        *bytes = (struct libmq_bytes){value->text, value->size};
        return STATUS_OK;
    }
    const bool is_base64 = value && value->kind == TOKEN_OBJECT && value->count == 1 &&
                           value[1].kind == TOKEN_STRING &&
                           is_same(value[1].name, (struct libmq_bytes)NAME("base64"));
    if (is_base64) {
        char *text = value[1].text;
        bytes->data = text;
        if (base64_decode(text, value[1].size, (unsigned char *)text, &bytes->size))
            return STATUS_OK;
    }
    char what[48];
    if (place.is_in_header)
        snprintf(what, sizeof what, "headers[%zu].%s", place.header, place.field);
    else
        snprintf(what, sizeof what, "\"%s\"", place.field);
    if (is_base64)
        return REFUSE(entry,
                      "%s is not base64, which has only A-Z a-z 0-9 + /, and is padded with = to a "
                      "multiple of 4",
                      what);
    return REFUSE(entry, "%s is %s, but must be a string, {\"base64\": \"...\"} or null%s", what,
                  kind_of(value), value ? "; to store JSON, put its text in a string" : "");
}

static enum status read_header(struct entry *entry, const struct token *object, size_t index)
{
    static const struct libmq_bytes names[] = {NAME("name"), NAME("value")};
    const struct token *fields[HEADER_FIELDS] = {0}, *unknown;
    if (object->kind != TOKEN_OBJECT)
        return REFUSE(entry, "headers[%zu] is %s, but must be {\"name\": ..., \"value\": ...}",
                      index, kind_of(object));
    if (sort_fields(entry, object, names, HEADER_FIELDS, fields, &unknown) != STATUS_OK)
        return STATUS_FAILED;
    if (unknown)
        return REFUSE(entry,
                      "unknown field \"%.*s\" in headers[%zu]; the fields are name and value",
                      SHOWN(unknown->name), index);
    if (!optional(fields[HEADER_NAME]))
        return REFUSE(entry, "headers[%zu] has no name", index);

    struct libmq_header *header = &entry->headers[index];
    if (read_bytes(entry, fields[HEADER_NAME], (struct place){"name", true, index},
                   &header->name) != STATUS_OK)
        return STATUS_FAILED;
    return read_bytes(entry, fields[HEADER_VALUE], (struct place){"value", true, index},
                      &header->value);
}

static enum status read_headers(struct entry *entry, const struct token *array)
{
    if (array->kind != TOKEN_ARRAY)
        return REFUSE(entry,
                      "\"headers\" is %s, but must be an array of {\"name\": ..., \"value\": ...}",
                      kind_of(array));
    if (array->count > entry->header_capacity) {
        struct libmq_header *headers = reallocarray(entry->headers, array->count, sizeof *headers);
        if (!headers)
            return FAIL("out of memory");
        entry->headers = headers;
        entry->header_capacity = array->count;
    }
    entry->record.headers = entry->headers;
    entry->record.header_count = array->count;
    enum status status = STATUS_OK;
    const struct token *each = array + 1;
    for (size_t i = 0; i < array->count && status == STATUS_OK; i++, each += each->span)
        status = read_header(entry, each, i);
    return status;
}

/* Leaves *number alone if there is none. */
static enum status read_number(const struct entry *entry, const struct token *value,
                               const char *meaning, int64_t min, int64_t max, int64_t *number)
{
    if (!optional(value))
        return STATUS_OK;
    if (value->kind != TOKEN_INTEGER)
        return REFUSE(entry, "\"%.*s\" is %s, but must be %s", SHOWN(value->name), kind_of(value),
                      meaning);
    *number = value->integer;
    if (*number < min || *number > max)
        return REFUSE(entry, "\"%.*s\" is %" PRId64 ", but must be %s", SHOWN(value->name), *number,
                      meaning);
    return STATUS_OK;
}

static enum status read_timestamp(struct entry *entry, const struct token *value,
                                  const struct token *unit)
{
    int64_t *timestamp = &entry->record.timestamp;
    if (read_number(entry, value, "a whole number of milliseconds since 1970", NO_TIMESTAMP,
                    INT64_MAX, timestamp) != STATUS_OK)
        return STATUS_FAILED;
    entry->is_undated = optional(value) && *timestamp <= 0;

    if (unit && (unit->size != 2 || memcmp(unit->text, "ms", 2) != 0))
        return REFUSE(entry, "\"timestamp_unit\" can only be \"%s\"", "ms");
    if (unit)
        return STATUS_OK;
    const char *doubt = moment_doubt(*timestamp);
    if (doubt)
        return REFUSE(entry, "\"timestamp\" is %" PRId64 ", which %s; " GIVE_MILLISECONDS,
                      *timestamp, doubt);
    doubt = moment_doubt_due(entry->headers, entry->record.header_count);
    return doubt ? REFUSE(entry, "the header libmq.at %s; " GIVE_MILLISECONDS, doubt) : STATUS_OK;
}

static enum status read_fields(struct entry *entry)
{
    static const struct libmq_bytes names[] = {
        [KEY] = NAME("key"),
        [VALUE] = NAME("value"),
        [HEADERS] = NAME("headers"),
        [TIMESTAMP] = NAME("timestamp"),
        [TIMESTAMP_UNIT] = NAME("timestamp_unit"),
        [PARTITION] = NAME("partition"),
        [TOPIC] = NAME("topic"),
        [OFFSET] = NAME("offset"),
    };
    const struct token *fields[FIELDS] = {0}, *unknown;
    enum status status = sort_fields(entry, entry->tokens.all, names, FIELDS, fields, &unknown);
    if (unknown)
        return REFUSE(entry,
                      "unknown field \"%.*s\"; the fields are key, value, headers, timestamp, "
                      "timestamp_unit, partition, topic and offset. To store whole lines, leave "
                      "out --json",
                      SHOWN(unknown->name));

    struct libmq_record *record = &entry->record;
    int64_t partition = LIBMQ_ANY_PARTITION;
    if (status == STATUS_OK && fields[KEY])
        status = read_bytes(entry, fields[KEY], (struct place){.field = "key"}, &record->key);
    /* It can't be left out, since on a compacted topic a null one deletes its key. */
    if (status == STATUS_OK)
        status = read_bytes(entry, fields[VALUE], (struct place){.field = "value"}, &record->value);
    if (status == STATUS_OK && optional(fields[HEADERS]))
        status = read_headers(entry, fields[HEADERS]);
    if (status == STATUS_OK)
        status = read_timestamp(entry, fields[TIMESTAMP], optional(fields[TIMESTAMP_UNIT]));
    if (status == STATUS_OK)
        status = read_number(entry, fields[PARTITION], "a partition's number", 0,
                             LIBMQ_MAX_PARTITIONS - 1, &partition);
    entry->partition = (int32_t)partition;
    return status;
}

enum status entry_parse(struct entry *entry, struct libmq_bytes text, uint64_t line)
{
    entry->record = (struct libmq_record){0};
    entry->line = line;
    const enum status status = load_object(entry, text);
    return status == STATUS_OK ? read_fields(entry) : status;
}

void entry_free(struct entry *entry)
{
    tokens_free(&entry->tokens);
    free(entry->headers);
}
