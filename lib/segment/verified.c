#include "segment/verified.h"

#include "base/bytes.h"

static int64_t length_of(const struct lmq_verified_range *range)
{
    return range->to.position - range->from_position;
}

struct lmq_mark lmq_verified_end(const struct lmq_verified *verified, struct lmq_mark from,
                                 int64_t oldest_ns)
{
    for (size_t i = 0; i < LMQ_VERIFIED_RANGES; i++) {
        const struct lmq_verified_range *range = &verified->ranges[i];
        if (range->verified_ns >= oldest_ns && range->from_position <= from.position &&
            from.position < range->to.position)
            return range->to;
    }
    return from;
}

void lmq_verified_add(struct lmq_verified *verified, struct lmq_verified_range added,
                      int64_t oldest_ns)
{
    struct lmq_verified_range *shortest = verified->ranges;
    for (size_t i = 0; i < LMQ_VERIFIED_RANGES; i++) {
        struct lmq_verified_range *range = &verified->ranges[i];
        if (range->verified_ns < oldest_ns)
            *range = (struct lmq_verified_range){0};
        if (length_of(range) > 0 && range->from_position <= added.to.position &&
            added.from_position <= range->to.position) {
            added.from_position = LMQ_MIN(added.from_position, range->from_position);
            added.to = range->to.position > added.to.position ? range->to : added.to;
            added.verified_ns = LMQ_MIN(added.verified_ns, range->verified_ns);
            *range = (struct lmq_verified_range){0};
        }
        if (length_of(range) < length_of(shortest))
            shortest = range;
    }
    *shortest = added;
}
