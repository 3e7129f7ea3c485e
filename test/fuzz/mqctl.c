/* The texts of mqctl's --since and --format, and the lines of produce --json. Each is accepted in
 * silence, or refused with one message. This file takes the place of the program's standard output
 * and standard error. */
#include "fuzz/fuzz.h"

#include "../../examples/mqctl/entry.h"
#include "../../examples/mqctl/format.h"
#include "../../examples/mqctl/moment.h"
#include "base/bytes.h"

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
    struct entry entry;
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
}
