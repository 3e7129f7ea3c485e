/* The texts of mqctl's --since and --format, and the lines of produce --json. Each is accepted in
 * silence, or refused with one message. This file takes the place of the program's standard output
 * and standard error. */
#include "fuzz/fuzz.h"

#include "../../examples/mqctl/entry.h"
#include "../../examples/mqctl/format.h"
#include "../../examples/mqctl/moment.h"
#include "base/bytes.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static int reports;

void report(const char *format, ...)
{
    char message[256];
    va_list ap;
    va_start(ap, format);
    REQUIRE(vsnprintf(message, sizeof message, format, ap) > 0);
    va_end(ap);
    reports++;
}

void output_add(struct output *output, const void *data, size_t size)
{
    REQUIRE(size == 0 || !memchr(data, '\0', size));
    output->added += size;
}

void output_add_number(struct output *output, int64_t number)
{
    (void)number;
    output->added++;
}

void fuzz_make_seeds(void)
{
    static const char *const texts[] = {
        "2025-03-01T14:30:00.250Z",
        "2025-03-30 02:30",
        "20251026T023000+0100",
        "2024-02-29",
        "1h30m ago",
        "1740839400000",
        "-9223372036854775808",
        "\"\\ud83d\\ude00\\u00e9\\n\xf0\x9f\x98\x80\xe2\x82\xac\"",
        "[-0.5e+3,true,[false,{}]]",
        "%t %p %o\\t%k=%s %T %h %%\\n",
        "{\"key\":\"\\u0000\",\"value\":null,\"timestamp\":0,\"partition\":1}",
        "{\"value\":\"\",\"timestamp\":15,\"timestamp_unit\":\"ms\"}",
        "{\"value\":{\"base64\":\"AP8=\"},\"headers\":[{\"name\":\"\",\"value\":null}]}"};
    for (size_t i = 0; i < LMQ_COUNT(texts); i++)
        fuzz_seed(texts[i], strlen(texts[i]));
}

static bool is_accepted(enum status status, enum status refusal)
{
    REQUIRE(status == STATUS_OK ? reports == 0 : status == refusal && reports == 1);
    reports = 0;
    return status == STATUS_OK;
}

static void parse_line(struct libmq_bytes line)
{
    struct entry entry = {0};
    if (is_accepted(entry_parse(&entry, line, 1), STATUS_FAILED)) {
        const struct libmq_record *record = &entry.record;
        size_t size = record->key.size + record->value.size;
        for (size_t i = 0; i < record->header_count; i++) {
            REQUIRE(record->headers[i].name.data != NULL);
            size += record->headers[i].name.size + record->headers[i].value.size;
        }
        REQUIRE(size < line.size && !entry_is_blank(line));
        REQUIRE(record->timestamp >= -1 && entry.partition >= LIBMQ_ANY_PARTITION);
    }
    entry_free(&entry);
}

/* Jansson judges the parser. It also refuses NUL in a name, huge reals and deep nesting. */
static void compare_parsers(struct libmq_bytes text)
{
    struct tokens tokens = {0};
    json_error_t error;
    json_t *value = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    const bool is_parsed = tokens_parse(&tokens, text, UINT32_MAX) == TOKENS_OK;
    const enum json_error_code code = value ? json_error_unknown : json_error_code(&error);
    /* Jansson drops a NUL that follows a number or a word. */
    if (code != json_error_null_byte_in_key && code != json_error_numeric_overflow &&
        code != json_error_stack_overflow && !memchr(text.data, '\0', text.size))
        REQUIRE(is_parsed == (value != NULL));
    if (is_parsed && json_is_string(value))
        REQUIRE(tokens.all->size == json_string_length(value) &&
                memcmp(tokens.all->text, json_string_value(value), tokens.all->size) == 0);
    if (is_parsed && json_is_integer(value))
        REQUIRE(tokens.all->kind == TOKEN_INTEGER &&
                tokens.all->integer == json_integer_value(value));
    json_decref(value);
    tokens_free(&tokens);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    static struct output output;
    const struct libmq_header headers[] = {{bytes_of("a"), bytes_of("b")}, {.name = bytes_of("c")}};
    const struct libmq_message message = {.topic = "t",
                                          .key = bytes_of("k"),
                                          .value = bytes_of("v"),
                                          .headers = headers,
                                          .header_count = LMQ_COUNT(headers)};
    char *text = fuzz_text(data, size);
    int64_t epoch_ms = -1;
    /* A zone whose clocks change. */
    REQUIRE(setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1) == 0);
    if (is_accepted(moment_parse(text, &epoch_ms), STATUS_USAGE))
        REQUIRE(epoch_ms >= 0);
    if (is_accepted(format_check(text), STATUS_USAGE)) {
        output.added = 0;
        format_message(&output, text, &message);
        REQUIRE(2 * output.added >= strlen(text));
    }
    free(text);
    parse_line((struct libmq_bytes){data, size});
    compare_parsers((struct libmq_bytes){data, size});
}
