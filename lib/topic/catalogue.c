#include "topic/catalogue.h"

#include "log/files.h"
#include "log/load.h"

#include <errno.h>
#include <stdlib.h>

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

int lmq_catalogue_add(struct lmq_catalogue *catalogue, const struct lmq_entry *stored,
                      struct lmq_topic **topic, struct libmq_error *err)
{
    if (lmq_table_find(&catalogue->by_id, lmq_id_text(&stored->id).text))
        return lmq_fail(err, LIBMQ_ECORRUPT, LMQ_CATALOGUE_NAME ": two topics have one id");
    lmq_lock(catalogue->engine);
    const bool has_room =
        lmq_table_reserve(&catalogue->by_name, 1) && lmq_table_reserve(&catalogue->by_id, 1);
    if ((*topic = has_room ? lmq_topic_new(stored) : NULL)) {
        lmq_table_add(&catalogue->by_name, (*topic)->entry.name, *topic);
        lmq_table_add(&catalogue->by_id, (*topic)->id_text.text, *topic);
        lmq_space_add(catalogue->engine, NULL, LMQ_TOPIC_COST, 0);
    }
    lmq_unlock(catalogue->engine);
    return *topic ? 0 : lmq_fail_memory(err);
}

void lmq_catalogue_remove(struct lmq_catalogue *catalogue, struct lmq_topic *topic)
{
    lmq_lock(catalogue->engine);
    lmq_table_remove(&catalogue->by_name, topic->entry.name);
    lmq_table_remove(&catalogue->by_id, topic->id_text.text);
    lmq_space_add(catalogue->engine, NULL, -LMQ_TOPIC_COST, 0);
    lmq_topic_drop(topic);
    lmq_unlock(catalogue->engine);
}

void lmq_catalogue_publish(struct lmq_catalogue *catalogue, struct lmq_topic *topic)
{
    lmq_lock(catalogue->engine);
    lmq_topic_publish(topic, catalogue->engine);
    catalogue->changed(catalogue, topic);
    lmq_unlock(catalogue->engine);
}

void lmq_catalogue_withdraw(struct lmq_catalogue *catalogue, struct lmq_topic *topic)
{
    lmq_lock(catalogue->engine);
    topic->deleted = true;
    catalogue->changed(catalogue, topic);
    lmq_unlock(catalogue->engine);
    for (size_t i = 0; i < topic->log_count; i++)
        lmq_log_retire(topic->logs[i]);
    lmq_lock(catalogue->engine);
    lmq_ghosts_disown(catalogue->engine, &topic->space);
    lmq_unlock(catalogue->engine);
}

int lmq_catalogue_file_read(const struct lmq_catalogue *catalogue, struct lmq_catalogue_file *file,
                            uint64_t *stamp, struct libmq_error *err)
{
    struct lmq_buffer bytes = {0};
    *file = (struct lmq_catalogue_file){0};
    int rc = lmq_file_read(catalogue->engine->io, LMQ_CATALOGUE_NAME, LMQ_MAX_METADATA_BYTES,
                           &bytes, err);
    *stamp = bytes.size >= LMQ_ENVELOPE_HEADER ? lmq_envelope_stamp(bytes.data) : 0;
    if (rc == 0)
        rc = lmq_catalogue_decode(bytes.data, bytes.size, file, err);
    lmq_buffer_free(&bytes);
    if (file->max_bytes && (file->max_bytes < LMQ_MIN_STORE_CAP || file->max_bytes > LMQ_MAX_CAP))
        rc = lmq_fail(err, LIBMQ_ECORRUPT, "the store's cap is out of range");
    for (size_t i = 0; rc == 0 && i < file->count; i++) {
        lmq_settings_apply(&file->entries[i], &(struct libmq_topic_options){0});
        rc = lmq_settings_check(&file->entries[i], err);
    }
    return rc;
}

int lmq_catalogue_install(struct lmq_catalogue *catalogue, const struct lmq_catalogue_file *file,
                          struct libmq_error *err)
{
    int rc = 0;
    catalogue->store = file->store;
    catalogue->file_mode = file->file_mode;
    catalogue->revision = file->revision;
    catalogue->max_bytes = file->max_bytes;
    catalogue->clock = file->clock;
    lmq_clock_start(&catalogue->engine->clock, catalogue->engine->io, file->clock);
    /* A reader removes nothing, so it can take the calendar at its word. */
    if (catalogue->engine->read_only)
        lmq_clock_advance(&catalogue->engine->clock, catalogue->engine->clock.downtime_ms);
    lmq_space_open(catalogue->engine,
                   catalogue->new_max_bytes ? catalogue->new_max_bytes : file->max_bytes);
    for (size_t i = 0; rc == 0 && i < file->count; i++) {
        struct lmq_topic *topic;
        if ((rc = lmq_catalogue_add(catalogue, &file->entries[i], &topic, err)) == 0 &&
            (rc = lmq_topic_add_logs(topic, catalogue->engine, topic->stored.partitions, err)) == 0)
            lmq_catalogue_publish(catalogue, topic);
    }
    return rc;
}

int lmq_catalogue_read(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    struct lmq_catalogue_file file;
    int rc = lmq_catalogue_file_read(catalogue, &file, &catalogue->stamp, err);
    if (rc == 0)
        rc = lmq_catalogue_install(catalogue, &file, err);
    else if (rc == LIBMQ_ECORRUPT || rc == LIBMQ_EUNSUPPORTED)
        lmq_error_prefix(err, rc == LIBMQ_ECORRUPT ? "restore or repair " LMQ_CATALOGUE_NAME
                                                   : "cannot use " LMQ_CATALOGUE_NAME);
    free(file.entries);
    return rc;
}

bool lmq_catalogue_is_outdated(const struct lmq_catalogue *catalogue)
{
    uint64_t stamp;
    return lmq_stamp_read(catalogue->engine->io, LMQ_CATALOGUE_NAME, &stamp, NULL) == 0 &&
           stamp != catalogue->stamp;
}

bool lmq_catalogue_has_dropped(const struct lmq_catalogue *catalogue, const struct lmq_id *id)
{
    struct lmq_catalogue_file file = {0};
    uint64_t stamp;
    bool dropped = lmq_catalogue_is_outdated(catalogue) &&
                   lmq_catalogue_file_read(catalogue, &file, &stamp, NULL) == 0;
    for (size_t i = 0; dropped && i < file.count; i++)
        dropped = file.entries[i].partitions == 0 || !lmq_id_equal(&file.entries[i].id, id);
    free(file.entries);
    return dropped;
}

static int load_from(const struct lmq_topic *topic, size_t first, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = first; rc == 0 && i < topic->log_count; i++)
        rc = lmq_log_load(topic->logs[i], err);
    return rc;
}

int lmq_catalogue_load_logs(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < catalogue->by_name.count; i++)
        rc = load_from(catalogue->by_name.rows[i].item, 0, err);
    return rc;
}

static void follow_deletions(struct lmq_catalogue *catalogue, const struct lmq_catalogue_file *file)
{
    for (size_t i = catalogue->by_name.count; i-- > 0;) {
        struct lmq_topic *topic = catalogue->by_name.rows[i].item;
        const struct lmq_entry *entry = file->count
                                            ? bsearch(&topic->entry, file->entries, file->count,
                                                      sizeof *entry, lmq_entry_compare)
                                            : NULL;
        if (!entry || !lmq_id_equal(&entry->id, &topic->entry.id) ||
            entry->partitions < topic->entry.partitions) {
            lmq_catalogue_withdraw(catalogue, topic);
            lmq_catalogue_remove(catalogue, topic);
        }
    }
}

static int follow_entry(struct lmq_catalogue *catalogue, const struct lmq_entry *entry,
                        struct libmq_error *err)
{
    struct lmq_topic *topic = lmq_table_find(&catalogue->by_name, entry->name);
    int rc = topic ? 0 : lmq_catalogue_add(catalogue, entry, &topic, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_topic_add_logs(topic, catalogue->engine, entry->partitions, err)) != 0 ||
        (rc = load_from(topic, (size_t)topic->entry.partitions, err)) != 0) {
        lmq_topic_discard_logs(topic);
        return rc;
    }
    topic->stored = *entry;
    lmq_catalogue_publish(catalogue, topic);
    return 0;
}

/* `*stamp` is that of the file which it has tried to follow. */
static int follow_file(struct lmq_catalogue *catalogue, uint64_t *stamp, struct libmq_error *err)
{
    struct lmq_catalogue_file file;
    int rc = lmq_catalogue_file_read(catalogue, &file, stamp, err);
    if (rc == 0)
        follow_deletions(catalogue, &file);
    else
        lmq_error_prefix(err, "cannot use " LMQ_CATALOGUE_NAME);
    for (size_t i = 0; rc == 0 && i < file.count; i++)
        rc = follow_entry(catalogue, &file.entries[i], err);
    if (rc == 0)
        catalogue->stamp = *stamp;
    free(file.entries);
    return rc;
}

int lmq_catalogue_follow(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    struct lmq_io *io = catalogue->engine->io;
    uint64_t stamp;
    int rc = lmq_stamp_read(io, LMQ_CATALOGUE_NAME, &stamp, err);
    if (rc != 0 || stamp == catalogue->stamp)
        return rc;
    /* A new topic can fail to load because it is being deleted already. */
    uint64_t tried;
    while ((rc = follow_file(catalogue, &tried, err)) != 0 && tried != 0 &&
           lmq_stamp_read(io, LMQ_CATALOGUE_NAME, &stamp, NULL) == 0 && stamp != tried)
        continue;
    return rc;
}

static int encode(const struct lmq_catalogue *catalogue, struct lmq_reading clock,
                  struct lmq_buffer *bytes, struct libmq_error *err)
{
    struct lmq_catalogue_file file = {.store = catalogue->store,
                                      .file_mode = catalogue->file_mode,
                                      .revision = catalogue->revision,
                                      .max_bytes = catalogue->engine->space.cap,
                                      .clock = clock};
    if (!(file.entries = calloc(catalogue->by_name.count + 1, sizeof *file.entries)))
        return lmq_fail_memory(err);
    for (size_t i = 0; i < catalogue->by_name.count; i++) {
        const struct lmq_topic *topic = catalogue->by_name.rows[i].item;
        if (topic->stored.directories > 0)
            file.entries[file.count++] = topic->stored;
    }
    const int rc = lmq_catalogue_encode(&file, bytes, err);
    free(file.entries);
    return rc;
}

static int fail_unknown(const struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    lmq_error_set_system(err, catalogue->sync_failure,
                         "a change to the topics may or may not have been made, so reopen the "
                         "store to see; a sync of its directory failed");
    if (err)
        err->code = LIBMQ_EUNKNOWN;
    return LIBMQ_EUNKNOWN;
}

int lmq_catalogue_save(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    struct lmq_io *io = catalogue->engine->io;
    if (catalogue->engine->diskless)
        return 0;
    if (catalogue->sync_failure)
        return lmq_fail_system(
            err, catalogue->sync_failure,
            "topics can't change until the store is reopened, since a sync failed");
    if (io->is_replaced(io))
        return lmq_fail_system(
            err, ESTALE,
            "another directory has taken the place of the store's, so reopen the store");
    struct lmq_buffer bytes = {0};
    catalogue->revision++;
    const struct lmq_reading clock = lmq_clock_read(&catalogue->engine->clock);
    int rc = encode(catalogue, clock, &bytes, err);
    if (rc == 0)
        rc = lmq_reserve_put(catalogue->engine, lmq_file_replace, LMQ_CATALOGUE_NAME, &bytes,
                             LMQ_SYNC_CATALOGUE, err);
    lmq_buffer_free(&bytes);
    if (rc != 0)
        return rc;
    lmq_lock(catalogue->engine);
    catalogue->clock = clock;
    lmq_unlock(catalogue->engine);
    catalogue->sync_failure = -io->sync_directory(io, ".", LMQ_SYNC_CATALOGUE_NAME);
    return catalogue->sync_failure ? fail_unknown(catalogue, err) : 0;
}

int lmq_catalogue_close(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    int rc = catalogue->sync_failure ? fail_unknown(catalogue, err) : 0;
    for (size_t i = 0; i < catalogue->by_name.count; i++) {
        struct lmq_topic *topic = catalogue->by_name.rows[i].item;
        for (size_t k = 0; k < topic->log_count; k++) {
            const int closed = lmq_log_close(topic->logs[k], rc == 0 ? err : NULL);
            rc = rc == 0 ? closed : rc;
        }
    }
    lmq_lock(catalogue->engine);
    for (size_t i = 0; i < catalogue->by_name.count; i++)
        lmq_topic_drop(catalogue->by_name.rows[i].item);
    lmq_table_free(&catalogue->by_name);
    lmq_table_free(&catalogue->by_id);
    lmq_unlock(catalogue->engine);
    return rc;
}
