#include "topic/private.h"

#include <errno.h>
#include <stdlib.h>

struct lmq_catalogue *lmq_catalogue_new(struct lmq_committer *committer, int64_t max_bytes,
                                        struct lmq_catalogue_listener *listener)
{
    const struct lmq_disk *disk = lmq_committer_disk(committer);
    struct lmq_catalogue *catalogue = malloc(sizeof *catalogue);
    if (catalogue)
        *catalogue = (struct lmq_catalogue){
            .runtime = lmq_disk_runtime(disk),
            .io = lmq_runtime_io(lmq_disk_runtime(disk)),
            .space = lmq_disk_space(disk),
            .committer = committer,
            .wal = lmq_committer_wal(committer),
            .listener = listener,
            .new_max_bytes = max_bytes,
        };
    return catalogue;
}

void lmq_catalogue_free(struct lmq_catalogue *catalogue)
{
    if (catalogue)
        lmq_buffer_free(&catalogue->source.bytes);
    free(catalogue);
}

struct lmq_runtime *lmq_catalogue_runtime(const struct lmq_catalogue *catalogue)
{
    return catalogue->runtime;
}

const struct lmq_catalogue_file *lmq_catalogue_head(const struct lmq_catalogue *catalogue)
{
    return &catalogue->head;
}

const struct lmq_table *lmq_catalogue_topics(const struct lmq_catalogue *catalogue)
{
    return &catalogue->by_name;
}

struct lmq_topic *lmq_catalogue_find(const struct lmq_catalogue *catalogue, const char *name)
{
    struct lmq_topic *topic = lmq_table_find(&catalogue->by_name, name);
    return lmq_topic_exists(topic) ? topic : NULL;
}

struct lmq_topic *lmq_catalogue_find_id(const struct lmq_catalogue *catalogue,
                                        const struct lmq_id *id)
{
    struct lmq_topic *topic = lmq_table_find(&catalogue->by_id, lmq_id_text(id).text);
    return lmq_topic_exists(topic) ? topic : NULL;
}

struct lmq_topic *lmq_catalogue_find_on_disk(const struct lmq_catalogue *catalogue,
                                             const struct lmq_identity *identity)
{
    struct lmq_topic *topic = lmq_catalogue_find_id(catalogue, &identity->topic);
    return topic && identity->partition < topic->entry.partitions && !topic->memory ? topic : NULL;
}

int lmq_catalogue_get(const struct lmq_catalogue *catalogue, const char *name,
                      struct lmq_topic **topic, struct libmq_error *err)
{
    if (!name)
        return lmq_fail_null(err, "topic");
    if ((*topic = lmq_catalogue_find(catalogue, name))) {
        lmq_topic_hold(*topic);
        return 0;
    }
    const int rc = lmq_topic_name_check(name, err);
    return rc != 0 ? rc : lmq_fail(err, LIBMQ_ENOTOPIC, "there is no topic \"%s\"", name);
}

int lmq_partitions_visit(const struct lmq_catalogue *catalogue, lmq_log_visit_fn *visit,
                         void *context, struct libmq_error *err)
{
    const struct lmq_table *topics = &catalogue->by_name;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        const struct lmq_topic *topic = lmq_table_item(topics, i);
        for (int32_t k = 0;
             rc == 0 && k < topic->entry.partitions && !lmq_entry_is_in_memory(&topic->entry); k++)
            rc = visit(context, topic->logs[k], err);
    }
    return rc;
}

int lmq_catalogue_add(struct lmq_catalogue *catalogue, const struct lmq_entry *stored,
                      struct lmq_topic **topic, struct libmq_error *err)
{
    if (lmq_table_find(&catalogue->by_id, lmq_id_text(&stored->id).text))
        return lmq_fail(err, LIBMQ_ECORRUPT, LMQ_CATALOGUE_NAME ": two topics have one id");
    lmq_lock(catalogue->runtime);
    const bool has_room =
        lmq_table_reserve(&catalogue->by_name, 1) && lmq_table_reserve(&catalogue->by_id, 1);
    if ((*topic = has_room ? lmq_topic_new(catalogue, stored) : NULL)) {
        lmq_table_add(&catalogue->by_name, (*topic)->entry.name, *topic);
        lmq_table_add(&catalogue->by_id, (*topic)->id_text.text, *topic);
        lmq_space_add(catalogue->space, NULL, lmq_entry_cost(stored));
    }
    lmq_unlock(catalogue->runtime);
    return *topic ? 0 : lmq_fail_memory(err);
}

void lmq_catalogue_remove(struct lmq_catalogue *catalogue, struct lmq_topic *topic)
{
    lmq_lock(catalogue->runtime);
    lmq_table_remove(&catalogue->by_name, topic->entry.name);
    lmq_table_remove(&catalogue->by_id, topic->id_text.text);
    lmq_space_add(catalogue->space, NULL, -lmq_entry_cost(&topic->stored));
    lmq_topic_drop(topic);
    lmq_unlock(catalogue->runtime);
}

void lmq_catalogue_publish(struct lmq_catalogue *catalogue, struct lmq_topic *topic)
{
    lmq_lock(catalogue->runtime);
    lmq_topic_publish(topic, catalogue->space);
    catalogue->listener->changed(catalogue->listener, topic);
    lmq_unlock(catalogue->runtime);
}

void lmq_catalogue_withdraw(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                            bool is_durable)
{
    lmq_lock(catalogue->runtime);
    topic->deleted = true;
    catalogue->listener->changed(catalogue->listener, topic);
    lmq_unlock(catalogue->runtime);
    for (size_t i = 0; i < topic->log_count; i++)
        lmq_log_retire(topic->logs[i], is_durable);
    lmq_lock(catalogue->runtime);
    /* The topic's open deleted segments count only against the store's cap from now on. */
    lmq_account_set_cap(topic->account, 0);
    lmq_unlock(catalogue->runtime);
}

int lmq_catalogue_close(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < catalogue->by_name.count; i++) {
        struct lmq_topic *topic = lmq_table_item(&catalogue->by_name, i);
        for (size_t k = 0; k < topic->log_count; k++) {
            const int closed = lmq_log_close(topic->logs[k], rc == 0 ? err : NULL);
            rc = rc == 0 ? closed : rc;
        }
    }
    lmq_lock(catalogue->runtime);
    for (size_t i = 0; i < catalogue->by_name.count; i++)
        lmq_topic_drop(lmq_table_item(&catalogue->by_name, i));
    lmq_table_free(&catalogue->by_name);
    lmq_table_free(&catalogue->by_id);
    lmq_unlock(catalogue->runtime);
    return rc;
}
