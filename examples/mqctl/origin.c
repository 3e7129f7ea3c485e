#include "origin.h"

#include "arguments.h"
#include "count.h"
#include "moment.h"

#include <string.h>

static enum status parse_from(const char *text, struct origin *origin)
{
    if (strcmp(text, "earliest") == 0) {
        *origin = (struct origin){ORIGIN_OFFSET, LIBMQ_OFFSET_START};
    } else if (strcmp(text, "latest") == 0) {
        *origin = (struct origin){ORIGIN_BEFORE_END, 0};
    } else {
        origin->kind = *text == '-' ? ORIGIN_BEFORE_END : ORIGIN_OFFSET;
        if (!parse_number(*text == '-' ? text + 1 : text, &origin->value))
            return MISUSE("--from takes earliest, latest, an offset or -N, not \"%s\"", text);
    }
    return STATUS_OK;
}

enum status origin_parse(const char *from, const char *since, struct origin *origin)
{
    *origin = (struct origin){since ? ORIGIN_TIME : ORIGIN_DEFAULT, 0};
    if (from && since)
        return MISUSE("--from and --since both say where to start; give one");
    if (since)
        return moment_parse(since, &origin->value);
    return from ? parse_from(from, origin) : STATUS_OK;
}

int origin_find(const struct origin *origin, struct libmq_store *store, const char *topic,
                const struct libmq_partition_info *partition, enum libmq_isolation isolation,
                int64_t *offset, struct libmq_error *err)
{
    if (origin->kind == ORIGIN_BEFORE_END) {
        struct libmq_partition_info shown = *partition;
        if (isolation == LIBMQ_READ_COMMITTED)
            shown.end_offset = shown.stable_offset;
        return count_back(store, topic, &shown, isolation, origin->value, offset, err);
    }
    *offset = origin->kind == ORIGIN_OFFSET ? origin->value : LIBMQ_OFFSET_NONE;
    return 0;
}
