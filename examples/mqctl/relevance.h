/* Which of a topic's settings have an effect, given the others. */
#ifndef MQCTL_RELEVANCE_H
#define MQCTL_RELEVANCE_H

#include <libmq.h>

/* What the setting lacks to have one, or NULL. */
const char *setting_needs(const struct libmq_setting *setting,
                          const struct libmq_topic_options *options, bool store_is_capped);

#endif
