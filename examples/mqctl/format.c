#include "format.h"

#include <string.h>

enum status format_check(const char *format)
{
    /* Most likely an unset variable, with which a group would commit records that nobody saw. */
    if (*format == '\0')
        return MISUSE("--format can't be empty");
    for (const char *at = format; (at = strpbrk(at, "%\\")); at += 2)
        if (at[1] == '\0' || !strchr(*at == '%' ? "tpoksTh%" : "ntr\\", at[1]))
            return MISUSE("--format has no \"%.2s\"; it takes %%t %%p %%o %%k %%s %%T %%h %%%% "
                          "\\n \\t \\r \\\\",
                          at);
    return STATUS_OK;
}

static void add_bytes(struct output *output, struct libmq_bytes bytes)
{
    output_add(output, bytes.data, bytes.size);
}

static void add_headers(struct output *output, const struct libmq_message *message)
{
    static const struct libmq_bytes absent = {"NULL", 4};
    for (size_t i = 0; i < message->header_count; i++) {
        const struct libmq_header *header = &message->headers[i];
        if (i > 0)
            output_add(output, ",", 1);
        add_bytes(output, header->name);
        output_add(output, "=", 1);
        add_bytes(output, header->value.data ? header->value : absent);
    }
}

static void add_field(struct output *output, char letter, const struct libmq_message *message)
{
    switch (letter) {
    case 't':
        output_add(output, message->topic, strlen(message->topic));
        break;
    case 'p':
        output_add_number(output, message->partition);
        break;
    case 'o':
        output_add_number(output, message->offset);
        break;
    case 'k':
        add_bytes(output, message->key);
        break;
    case 's':
        add_bytes(output, message->value);
        break;
    case 'T':
        output_add_number(output, message->timestamp);
        break;
    case 'h':
        add_headers(output, message);
        break;
    default:
        output_add(output, "%", 1);
    }
}

static const char *unescape(char letter)
{
    switch (letter) {
    case 'n':
        return "\n";
    case 't':
        return "\t";
    case 'r':
        return "\r";
    default:
        return "\\";
    }
}

void format_message(struct output *output, const char *format, const struct libmq_message *message)
{
    for (const char *at = format; *at; at++) {
        if (*at == '%')
            add_field(output, *++at, message);
        else if (*at == '\\')
            output_add(output, unescape(*++at), 1);
        else
            output_add(output, at, 1);
    }
}
