/* A group's commit says how far one destination has got, and says nothing of any other. So each
 * commit carries a receipt, which a later run compares with the destination that it was given. */
#include "parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "mqbridge "
#define WAYS_OUT                                                                                   \
    "give another --group to forward everything, or --resume to go on without the earlier records"

struct receipt_text receipt_format(const char *destination, int32_t partition, int64_t end_offset)
{
    struct receipt_text out;
    snprintf(out.text, sizeof out.text, PREFIX "%" PRId32 " %" PRId64 " %s", partition, end_offset,
             destination);
    return out;
}

bool receipt_parse(const char *metadata, size_t size, struct receipt *receipt)
{
    struct receipt_text copy = {{0}};
    if (size < strlen(PREFIX) || size >= sizeof copy.text ||
        memcmp(metadata, PREFIX, strlen(PREFIX)) != 0)
        return false;
    memcpy(copy.text, metadata, size);
    char *rest = copy.text + strlen(PREFIX);
    const long long partition = strtoll(rest, &rest, 10);
    const long long end_offset = strtoll(rest, &rest, 10);
    if (*rest != ' ' || partition < 0 || partition > INT32_MAX || end_offset < 0)
        return false;
    *receipt = (struct receipt){.partition = (int32_t)partition, .end_offset = end_offset};
    snprintf(receipt->destination, sizeof receipt->destination, "%s", rest + 1);
    return true;
}

static const char *kind_of_destination(const struct forwarder *forwarder)
{
    return forwarder->options.is_inbound ? "store" : "cluster";
}

bool receipt_check_destination(struct forwarder *forwarder, const char *topic, int32_t partition,
                               const struct receipt *receipt, const char *destination)
{
    return strcmp(receipt->destination, destination) == 0 ||
           forwarder_fail(forwarder,
                          "%s-%" PRId32
                          ": group %s keeps the place of another %s (id %s, not %s); " WAYS_OUT,
                          topic, partition, forwarder->options.group,
                          kind_of_destination(forwarder), receipt->destination, destination);
}

bool receipt_check_end(struct forwarder *forwarder, const char *topic, int32_t partition,
                       const struct receipt *receipt, int64_t end_offset)
{
    return end_offset >= receipt->end_offset ||
           forwarder_fail(forwarder,
                          "%s-%" PRId32 ": group %s has passed records that the %s lacks (its "
                          "partition %" PRId32 " ends at offset %" PRId64 ", not at %" PRId64
                          " or later); " WAYS_OUT,
                          topic, partition, forwarder->options.group,
                          kind_of_destination(forwarder), receipt->partition, end_offset,
                          receipt->end_offset);
}
