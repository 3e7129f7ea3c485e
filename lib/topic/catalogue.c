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
            .listener = listener,
            .new_max_bytes = max_bytes,
        };
    return catalogue;
}

void lmq_catalogue_free(struct lmq_catalogue *catalogue)
{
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
        const struct lmq_topic *topic = topics->rows[i].item;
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
        lmq_space_add(catalogue->space, NULL, LMQ_TOPIC_COST);
    }
    lmq_unlock(catalogue->runtime);
    return *topic ? 0 : lmq_fail_memory(err);
}

void lmq_catalogue_remove(struct lmq_catalogue *catalogue, struct lmq_topic *topic)
{
    lmq_lock(catalogue->runtime);
    lmq_table_remove(&catalogue->by_name, topic->entry.name);
    lmq_table_remove(&catalogue->by_id, topic->id_text.text);
    lmq_space_add(catalogue->space, NULL, -LMQ_TOPIC_COST);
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

static int read_file(const struct lmq_catalogue *catalogue, struct lmq_catalogue_file *file,
                     uint64_t *stamp, struct libmq_error *err)
{
    struct lmq_buffer bytes = {0};
    *file = (struct lmq_catalogue_file){0};
    int rc = lmq_file_read(catalogue->io, LMQ_CATALOGUE_NAME, LMQ_MAX_METADATA_BYTES, &bytes, err);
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

int lmq_catalogue_begin_read(struct lmq_catalogue *catalogue, struct lmq_catalogue_file *file,
                             struct libmq_error *err)
{
    return read_file(catalogue, file, &catalogue->stamp, err);
}

int lmq_catalogue_start_new(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    struct lmq_io *io = catalogue->io;
    catalogue->head.file_mode = io->file_mode;
    lmq_space_open(catalogue->space, catalogue->new_max_bytes);
    return lmq_io_check(io->random(io, &catalogue->head.store, sizeof catalogue->head.store),
                        "make", "an id", err);
}

void lmq_catalogue_set_file_mode(struct lmq_catalogue *catalogue, uint32_t file_mode)
{
    catalogue->io->file_mode = catalogue->head.file_mode = file_mode;
}

int lmq_catalogue_install(struct lmq_catalogue *catalogue, const struct lmq_catalogue_file *file,
                          struct libmq_error *err)
{
    int rc = 0;
    catalogue->head = *file;
    catalogue->head.entries = NULL;
    catalogue->head.count = 0;
    lmq_clock_start(catalogue->runtime, file->clock);
    lmq_space_open(catalogue->space,
                   catalogue->new_max_bytes ? catalogue->new_max_bytes : file->max_bytes);
    for (size_t i = 0; rc == 0 && i < file->count; i++) {
        struct lmq_topic *topic;
        if ((rc = lmq_catalogue_add(catalogue, &file->entries[i], &topic, err)) == 0 &&
            (rc = lmq_topic_add_logs(topic, catalogue, topic->stored.partitions, err)) == 0)
            lmq_catalogue_publish(catalogue, topic);
    }
    return rc;
}

int lmq_catalogue_read(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    struct lmq_catalogue_file file;
    int rc = lmq_catalogue_begin_read(catalogue, &file, err);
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
    return catalogue->stamp != 0 &&
           lmq_stamp_read(catalogue->io, LMQ_CATALOGUE_NAME, &stamp, NULL) == 0 &&
           stamp != catalogue->stamp;
}

bool lmq_catalogue_has_dropped(const struct lmq_catalogue *catalogue, const struct lmq_id *id)
{
    struct lmq_catalogue_file file = {0};
    uint64_t stamp;
    bool dropped =
        lmq_catalogue_is_outdated(catalogue) && read_file(catalogue, &file, &stamp, NULL) == 0;
    for (size_t i = 0; dropped && i < file.count; i++)
        dropped = file.entries[i].partitions == 0 || !lmq_id_equal(&file.entries[i].id, id);
    free(file.entries);
    return dropped;
}

LMQ_UNLOCKED static int load_from(const struct lmq_topic *topic, size_t first,
                                  struct libmq_error *err)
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

LMQ_UNLOCKED static void follow_deletions(struct lmq_catalogue *catalogue,
                                          const struct lmq_catalogue_file *file)
{
    for (size_t i = catalogue->by_name.count; i-- > 0;) {
        struct lmq_topic *topic = catalogue->by_name.rows[i].item;
        const struct lmq_entry *entry = file->count
                                            ? bsearch(&topic->entry, file->entries, file->count,
                                                      sizeof *entry, lmq_entry_compare)
                                            : NULL;
        if (!entry || !lmq_id_equal(&entry->id, &topic->entry.id) ||
            entry->partitions < topic->entry.partitions) {
            lmq_catalogue_withdraw(catalogue, topic, false);
            lmq_catalogue_remove(catalogue, topic);
        }
    }
}

LMQ_UNLOCKED static int follow_entry(struct lmq_catalogue *catalogue, const struct lmq_entry *entry,
                                     struct libmq_error *err)
{
    struct lmq_topic *topic = lmq_table_find(&catalogue->by_name, entry->name);
    int rc = topic ? 0 : lmq_catalogue_add(catalogue, entry, &topic, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_topic_add_logs(topic, catalogue, entry->partitions, err)) != 0 ||
        (rc = load_from(topic, (size_t)topic->entry.partitions, err)) != 0) {
        lmq_topic_discard_logs(topic);
        return rc;
    }
    topic->stored = *entry;
    lmq_catalogue_publish(catalogue, topic);
    return 0;
}

/* Sets `*stamp` to the stamp of the file that it read. */
LMQ_UNLOCKED static int follow_file(struct lmq_catalogue *catalogue, uint64_t *stamp,
                                    struct libmq_error *err)
{
    struct lmq_catalogue_file file;
    int rc = read_file(catalogue, &file, stamp, err);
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
    struct lmq_io *io = catalogue->io;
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
    struct lmq_catalogue_file file = {.store = catalogue->head.store,
                                      .file_mode = catalogue->head.file_mode,
                                      .revision = catalogue->head.revision,
                                      .max_bytes = lmq_space_cap(catalogue->space),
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
    struct lmq_io *io = catalogue->io;
    if (lmq_runtime_is_diskless(catalogue->runtime))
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
    catalogue->head.revision++;
    const struct lmq_reading clock = lmq_clock_read(catalogue->runtime);
    int rc = encode(catalogue, clock, &bytes, err);
    if (rc == 0)
        rc = lmq_reserve_put(catalogue->space, lmq_file_replace, LMQ_CATALOGUE_NAME, &bytes,
                             LMQ_SYNC_CATALOGUE, err);
    lmq_buffer_free(&bytes);
    if (rc != 0)
        return rc;
    lmq_lock(catalogue->runtime);
    catalogue->head.clock = clock;
    lmq_unlock(catalogue->runtime);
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
    lmq_lock(catalogue->runtime);
    for (size_t i = 0; i < catalogue->by_name.count; i++)
        lmq_topic_drop(catalogue->by_name.rows[i].item);
    lmq_table_free(&catalogue->by_name);
    lmq_table_free(&catalogue->by_id);
    lmq_unlock(catalogue->runtime);
    return rc;
}
