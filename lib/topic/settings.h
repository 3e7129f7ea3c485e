/* A topic's settings in their three forms: struct fields, text, and numbers in the catalogue. */
#ifndef LMQ_TOPIC_SETTINGS_H
#define LMQ_TOPIC_SETTINGS_H

#include "format/catalogue.h"
#include "log/log.h"

/* Checks a name, and copies and checks a caller's options, which may be NULL. */
int lmq_topic_name_check(const char *name, struct libmq_error *err);
int lmq_options_read(struct libmq_topic_options *ours, const struct libmq_topic_options *theirs,
                     struct libmq_error *err);

/* Sets the entry's settings from the fields that are not zero, and the rest that are unset to
 * their defaults. */
void lmq_settings_apply(struct lmq_entry *entry, const struct libmq_topic_options *options);

/* Returns LIBMQ_EUNSUPPORTED if a stored value is not one that this release knows. */
int lmq_settings_check(const struct lmq_entry *entry, struct libmq_error *err);

/* Returns LIBMQ_EEXIST, naming the setting, if one that `options` gives differs. */
int lmq_settings_match(const struct lmq_entry *entry, const struct libmq_topic_options *options,
                       struct libmq_error *err);

static inline enum lmq_codec lmq_codec_of(int64_t compression)
{
    return (enum lmq_codec)(compression - LIBMQ_COMPRESSION_NONE);
}

struct libmq_topic_options lmq_settings_as_options(const struct lmq_entry *entry);

struct lmq_setting_text {
    char text[24];
};

const char *lmq_setting_name(enum lmq_setting_id id);
int64_t lmq_setting_default(enum lmq_setting_id id);
struct lmq_setting_text lmq_setting_text(enum lmq_setting_id id, int64_t value);

/* ---- policy.c ---- */

/* Refuses settings that contradict each other, or that the topic has too many partitions for. */
int lmq_policy_check(const struct lmq_entry *entry, struct libmq_error *err);

/* The smaller of the topic's cap and the store's, or 0. */
int64_t lmq_policy_cap(const struct lmq_entry *entry, const struct lmq_engine *engine);

/* Segments come out smaller than segment.bytes and segment.ms where a limit needs that. */
struct lmq_log_settings lmq_settings_for_log(const struct lmq_entry *entry,
                                             const struct lmq_engine *engine);

#endif
