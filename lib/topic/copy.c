/* Making a follower's topics like its leader's. Each step can safely be taken twice. */
#include "topic/private.h"

#include <stdlib.h>

static bool are_equal(struct libmq_bytes one, struct libmq_bytes other)
{
    return one.size == other.size && (one.size == 0 || memcmp(one.data, other.data, one.size) == 0);
}

static bool is_same(const struct lmq_entry *one, const struct lmq_entry *other)
{
    return one->partitions == other->partitions &&
           memcmp(one->settings, other->settings, sizeof one->settings) == 0 &&
           are_equal(one->notes, other->notes) && are_equal(one->moves, other->moves);
}

static int check_fits(const struct lmq_topic *topic, const struct lmq_entry *entry,
                      struct libmq_error *err)
{
    const int rc = lmq_settings_check(entry, err);
    if (rc != 0 ||
        (!lmq_id_is_zero(&entry->id) &&
         (!topic || (entry->partitions >= topic->entry.partitions &&
                     lmq_entry_is_in_memory(entry) == lmq_entry_is_in_memory(&topic->entry)))))
        return rc;
    return lmq_fail(err, LIBMQ_EDIVERGED, "it can't change as its leader says");
}

int lmq_catalogue_copy_topic(struct lmq_catalogue *catalogue, const struct lmq_entry *entry,
                             struct libmq_error *err)
{
    struct lmq_topic *topic = lmq_catalogue_find(catalogue, entry->name);
    struct lmq_entry wanted = *entry;
    const bool is_ours = topic && lmq_id_equal(&topic->entry.id, &entry->id);
    if (entry->partitions == 0)
        return is_ours ? lmq_catalogue_delete(catalogue, topic, err) : 0;
    lmq_settings_apply(&wanted, &(struct libmq_topic_options){0});
    wanted.deleting = false;
    int rc = check_fits(is_ours ? topic : NULL, &wanted, err);
    if (rc == 0 && topic && !is_ours)
        rc = lmq_catalogue_delete(catalogue, topic, err);
    if (rc == 0 && !(is_ours && is_same(&topic->stored, &wanted)))
        rc = lmq_catalogue_put(catalogue, is_ours ? topic : NULL, wanted, false, err);
    if (rc != 0)
        lmq_error_prefix(err, "cannot copy topic \"%s\"", entry->name);
    return rc;
}

int lmq_catalogue_copy_topics(struct lmq_catalogue *catalogue,
                              const struct lmq_catalogue_file *file, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = catalogue->by_name.count; rc == 0 && i-- > 0;) {
        struct lmq_topic *topic = lmq_table_item(&catalogue->by_name, i);
        const struct lmq_entry *entry = file->count
                                            ? bsearch(&topic->entry, file->entries, file->count,
                                                      sizeof *entry, lmq_entry_compare)
                                            : NULL;
        if (lmq_topic_exists(topic) && (!entry || !lmq_id_equal(&entry->id, &topic->entry.id)))
            rc = lmq_catalogue_delete(catalogue, topic, err);
    }
    for (size_t i = 0; rc == 0 && i < file->count; i++)
        rc = lmq_catalogue_copy_topic(catalogue, &file->entries[i], err);
    return rc;
}
