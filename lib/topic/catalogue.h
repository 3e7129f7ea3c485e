/* A store's topics. catalogue.c keeps them in step with the file; change.c changes them.
 *
 * Except where noted these wait for the disk: the caller holds the store's `admin` lock, and not
 * the engine's. */
#ifndef LMQ_TOPIC_CATALOGUE_H
#define LMQ_TOPIC_CATALOGUE_H

#include "base/table.h"
#include "topic/topic.h"

#define LMQ_CATALOGUE_NAME "libmq.catalogue"

struct lmq_catalogue {
    struct lmq_engine *engine;
    struct lmq_id store;
    uint32_t file_mode;
    int64_t revision;
    int64_t max_bytes;        /* as the file has it: the store's cap, or 0 */
    int64_t new_max_bytes;    /* from the store's options */
    struct lmq_reading clock; /* as the file has it; changed under both locks */
    uint64_t stamp;
    int sync_failure; /* an errno; after one, nobody knows which version the disk has */

    /* Changed under both locks. They also hold topics that are being created or deleted. */
    struct lmq_table by_name;
    struct lmq_table by_id;

    /* Called with the engine lock when a topic has come, changed or gone. */
    void (*changed)(struct lmq_catalogue *catalogue, const struct lmq_topic *topic);
};

/* These three need either lock. Only topics that exist are found. */
struct lmq_topic *lmq_catalogue_find(const struct lmq_catalogue *catalogue, const char *name);
struct lmq_topic *lmq_catalogue_find_id(const struct lmq_catalogue *catalogue,
                                        const struct lmq_id *id);
static inline bool lmq_topic_exists(const struct lmq_topic *topic)
{
    return topic && topic->entry.partitions > 0 && !topic->deleted;
}

/* Opening takes two steps, so that commits can vouch for the logs in between. */
int lmq_catalogue_read(struct lmq_catalogue *catalogue, struct libmq_error *err);
int lmq_catalogue_load_logs(struct lmq_catalogue *catalogue, struct libmq_error *err);

/* The halves of the first. The caller frees file->entries; messages lack the file's name. */
int lmq_catalogue_file_read(const struct lmq_catalogue *catalogue, struct lmq_catalogue_file *file,
                            uint64_t *stamp, struct libmq_error *err);
int lmq_catalogue_install(struct lmq_catalogue *catalogue, const struct lmq_catalogue_file *file,
                          struct libmq_error *err);

/* For a read-only catalogue: whether the writer has changed the file; and deleted this topic. */
bool lmq_catalogue_is_outdated(const struct lmq_catalogue *catalogue);
bool lmq_catalogue_has_dropped(const struct lmq_catalogue *catalogue, const struct lmq_id *id);

/* Brings a read-only catalogue up to date. */
int lmq_catalogue_follow(struct lmq_catalogue *catalogue, struct libmq_error *err);

/* Writes every topic's `stored` entry. LIBMQ_EUNKNOWN means that it may or may not have. */
int lmq_catalogue_save(struct lmq_catalogue *catalogue, struct libmq_error *err);

/* Closes every log of a drained engine, and returns the first sync that had failed. */
int lmq_catalogue_close(struct lmq_catalogue *catalogue, struct libmq_error *err);

/* `options` are checked already. */
int lmq_catalogue_create(struct lmq_catalogue *catalogue, const char *name,
                         const struct libmq_topic_options *options, struct libmq_error *err);
int lmq_catalogue_alter(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                        const struct libmq_topic_options *options, struct libmq_error *err);
int lmq_catalogue_delete(struct lmq_catalogue *catalogue, struct lmq_topic *topic,
                         struct libmq_error *err);

/* Finishes or undoes the changes that a crash cut off, and reports directories that no topic owns.
 */
int lmq_catalogue_recover(struct lmq_catalogue *catalogue, struct libmq_error *err);

/* Between the two files. */
int lmq_catalogue_add(struct lmq_catalogue *catalogue, const struct lmq_entry *stored,
                      struct lmq_topic **topic, struct libmq_error *err);
void lmq_catalogue_remove(struct lmq_catalogue *catalogue, struct lmq_topic *topic);
void lmq_catalogue_publish(struct lmq_catalogue *catalogue, struct lmq_topic *topic);
void lmq_catalogue_withdraw(struct lmq_catalogue *catalogue, struct lmq_topic *topic);

#endif
