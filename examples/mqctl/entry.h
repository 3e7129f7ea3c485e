/* One line of produce --json, as consume --json writes it. */
#ifndef MQCTL_ENTRY_H
#define MQCTL_ENTRY_H

#include "report.h"
#include "tokens.h"

/* Initialise with zeros. One serves any number of lines, each until the next. */
struct entry {
    struct libmq_record record;
    bool is_undated;   /* it gives a timestamp of 0 or -1, which is not to become now */
    int32_t partition; /* LIBMQ_ANY_PARTITION if it names none */
    uint64_t line;
    /* What the record points into. */
    struct tokens tokens;
    struct libmq_header *headers;
    size_t header_capacity;
};

/* The longest line that a record within `max_message_bytes` can need. */
size_t entry_max_length(size_t max_message_bytes);

bool entry_is_blank(struct libmq_bytes text);

/* A failure names `line` and the cause. */
enum status entry_parse(struct entry *entry, struct libmq_bytes text, uint64_t line);

void entry_free(struct entry *entry);

#endif
