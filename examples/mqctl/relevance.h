/* Which of a topic's settings have an effect, given the others. */
#ifndef MQCTL_RELEVANCE_H
#define MQCTL_RELEVANCE_H

#include <libmq.h>

struct relevance {
    const char *needs; /* what it lacks to have one, or NULL */
    bool is_default;   /* known only if it lacks something */
};

struct relevance relevance_of(const struct libmq_setting *setting,
                              const struct libmq_topic_options *options, bool store_is_capped);

#endif
