/* One setting of a topic: reading it as people type it, and whether it has an effect. */
#ifndef MQCTL_SETTING_H
#define MQCTL_SETTING_H

#include <libmq.h>

/* libmq_topic_options_set(), but it refuses a number whose unit is in doubt. `err` is required. */
int setting_set(struct libmq_topic_options *options, const char *name, const char *value,
                struct libmq_error *err);

/* What the setting lacks to have an effect, given the others; or NULL. */
const char *setting_needs(const struct libmq_setting *setting,
                          const struct libmq_topic_options *options, bool store_is_capped);

#endif
