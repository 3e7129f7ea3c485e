/* Reading the catalogue, following a writer's changes to it, and encoding it for a checkpoint.
 *
 * The topics are those of the checkpoint's copy of the catalogue, with the changes in the frames
 * after it. The catalogue's own file stands in if the checkpoint is lost, and in format 1. */
#include "topic/private.h"

#include <stdlib.h>

/* ---- Reading ---- */

static int decode(const struct lmq_buffer *bytes, struct lmq_catalogue_file *file,
                  struct libmq_error *err)
{
    const int rc = lmq_catalogue_decode(bytes->data, bytes->size, file, err);
    if (file->max_bytes && (file->max_bytes < LMQ_MIN_STORE_CAP || file->max_bytes > LMQ_MAX_CAP))
        return lmq_fail(err, LIBMQ_ECORRUPT, "the store's cap is out of range");
    return rc;
}

static void forget(struct lmq_catalogue_file *file)
{
    lmq_catalogue_file_free(file);
    *file = (struct lmq_catalogue_file){0};
}

static int read_own_file(const struct lmq_catalogue *catalogue, struct lmq_buffer *bytes,
                         struct lmq_catalogue_file *file, struct libmq_error *err)
{
    int rc = lmq_file_read(catalogue->io, LMQ_CATALOGUE_NAME, LMQ_MAX_METADATA_BYTES, bytes, err);
    if (rc == 0 && (rc = decode(bytes, file, err)) != 0)
        forget(file);
    return rc;
}

/* Returns how many changes it has applied. This needs the replay's lock. */
static int apply_changes(const struct lmq_catalogue *catalogue, struct lmq_catalogue_file *file,
                         struct libmq_error *err)
{
    const int count = lmq_wal_apply_changes(catalogue->wal, file);
    int rc = count < 0 ? lmq_fail_memory(err) : 0;
    for (size_t i = 0; rc == 0 && i < file->count; i++) {
        lmq_settings_apply(&file->entries[i], &(struct libmq_topic_options){0});
        rc = lmq_settings_check(&file->entries[i], err);
    }
    return rc != 0 ? rc : count;
}

/* Puts the checkpoint's copy in place of the file, which has `bytes`. */
static int take_copy(struct lmq_catalogue_source *source, const struct lmq_buffer *copy,
                     struct lmq_catalogue_file *file, struct libmq_error *fault,
                     struct libmq_error *err)
{
    const struct lmq_id own_id = file->store;
    forget(file);
    lmq_buffer_free(&source->bytes);
    lmq_put(&source->bytes, copy->data, copy->size);
    const int rc = source->bytes.failed ? lmq_fail_memory(err) : decode(copy, file, err);
    if (rc == 0 && fault->code == 0 && !lmq_id_equal(&own_id, &file->store))
        lmq_error_set(fault, LIBMQ_ECORRUPT, "it is another store's");
    return rc;
}

int lmq_catalogue_begin_read(struct lmq_catalogue *catalogue, struct lmq_catalogue_file *file,
                             struct libmq_error *fault, struct libmq_error *err)
{
    struct lmq_catalogue_source *source = &catalogue->source;
    *file = (struct lmq_catalogue_file){0};
    int rc = fault->code = read_own_file(catalogue, &source->bytes, file, fault);
    if (rc != 0 && rc != LIBMQ_ECORRUPT)
        return lmq_error_copy(err, fault);

    lmq_wal_lock(catalogue->wal);
    const struct lmq_buffer *copy = lmq_wal_catalogue(catalogue->wal);
    source->is_saved = rc == 0 && (copy->size == 0 || lmq_buffer_equal(copy, &source->bytes));
    rc = copy->size > 0 && !source->is_saved ? take_copy(source, copy, file, fault, err) : 0;
    source->lsn = file->lsn;
    if (rc == 0)
        rc = apply_changes(catalogue, file, err);
    source->has_changed =
        rc > 0 || source->bytes.size == 0 || fault->code != 0 || lmq_wal_is_format1(catalogue->wal);
    source->is_saved &= !lmq_wal_is_format1(catalogue->wal);
    catalogue->stamp = lmq_wal_catalogue_stamp(catalogue->wal);
    lmq_wal_unlock(catalogue->wal);
    return LMQ_MIN(rc, 0);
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
    lmq_wal_lock(catalogue->wal);
    lmq_clock_observe(catalogue->runtime, lmq_wal_clock(catalogue->wal));
    lmq_wal_unlock(catalogue->wal);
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
    struct libmq_error fault;
    int rc = lmq_catalogue_begin_read(catalogue, &file, &fault, err);
    if (rc == 0 && fault.code != 0)
        rc = lmq_error_copy(err, &fault);
    if (rc == 0)
        rc = lmq_catalogue_install(catalogue, &file, err);
    else if (rc == LIBMQ_ECORRUPT || rc == LIBMQ_EUNSUPPORTED)
        lmq_error_prefix(err, rc == LIBMQ_ECORRUPT ? "restore or repair " LMQ_CATALOGUE_NAME
                                                   : "cannot use " LMQ_CATALOGUE_NAME);
    lmq_catalogue_file_free(&file);
    return rc;
}

LMQ_UNLOCKED static int load_from(const struct lmq_topic *topic, size_t first,
                                  struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = first; rc == 0 && i < topic->log_count; i++)
        if (!lmq_runtime_is_sender(lmq_log_runtime(topic->logs[i])))
            rc = lmq_log_load(topic->logs[i], err);
    return rc;
}

int lmq_catalogue_load_logs(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < catalogue->by_name.count; i++)
        rc = load_from(lmq_table_item(&catalogue->by_name, i), 0, err);
    return rc;
}

/* ---- Following ---- */

/* A sender may outlast many owners, and the limit on its inbox follows their cap. */
LMQ_UNLOCKED static void follow_cap(const struct lmq_catalogue *catalogue,
                                    const struct lmq_catalogue_file *file)
{
    lmq_lock(catalogue->runtime);
    if (lmq_runtime_is_sender(catalogue->runtime))
        lmq_account_set_cap(lmq_space_account(catalogue->space), file->max_bytes);
    lmq_unlock(catalogue->runtime);
}

LMQ_UNLOCKED static void follow_deletions(struct lmq_catalogue *catalogue,
                                          const struct lmq_catalogue_file *file)
{
    for (size_t i = catalogue->by_name.count; i-- > 0;) {
        struct lmq_topic *topic = lmq_table_item(&catalogue->by_name, i);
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
    struct lmq_entry copy = *entry;
    if (!lmq_entry_copy_bytes(&copy)) {
        lmq_topic_discard_logs(topic);
        return lmq_fail_memory(err);
    }
    lmq_lock(catalogue->runtime);
    lmq_topic_set_stored(topic, &copy, catalogue->space);
    lmq_unlock(catalogue->runtime);
    lmq_catalogue_publish(catalogue, topic);
    return 0;
}

/* Follows the write-ahead log. Returns 1 with the topics if they have changed, and otherwise 0. */
LMQ_UNLOCKED static int read_if_changed(const struct lmq_catalogue *catalogue,
                                        struct lmq_catalogue_file *file, uint64_t *stamp,
                                        struct libmq_error *err)
{
    struct lmq_buffer bytes = {0};
    *file = (struct lmq_catalogue_file){0};
    *stamp = catalogue->stamp;
    int rc = lmq_wal_follow(catalogue->wal, err);
    if (rc != 0)
        return rc;
    lmq_wal_lock(catalogue->wal);
    const struct lmq_buffer *copy = lmq_wal_catalogue(catalogue->wal);
    const bool has_changed = (*stamp = lmq_wal_catalogue_stamp(catalogue->wal)) != catalogue->stamp;
    if (has_changed)
        rc = copy->size > 0 ? decode(copy, file, err) : read_own_file(catalogue, &bytes, file, err);
    if (has_changed && rc == 0)
        rc = LMQ_MIN(apply_changes(catalogue, file, err), 0);
    lmq_wal_unlock(catalogue->wal);
    lmq_buffer_free(&bytes);
    if (rc != 0)
        lmq_error_prefix(err, "cannot use " LMQ_CATALOGUE_NAME);
    return rc != 0 ? rc : has_changed;
}

bool lmq_catalogue_is_outdated(const struct lmq_catalogue *catalogue)
{
    if (catalogue->stamp == 0 || lmq_wal_follow(catalogue->wal, NULL) != 0)
        return false;
    lmq_wal_lock(catalogue->wal);
    const uint64_t stamp = lmq_wal_catalogue_stamp(catalogue->wal);
    lmq_wal_unlock(catalogue->wal);
    return stamp != catalogue->stamp;
}

bool lmq_catalogue_has_dropped(const struct lmq_catalogue *catalogue, const struct lmq_id *id)
{
    struct lmq_catalogue_file file;
    uint64_t stamp;
    bool dropped = read_if_changed(catalogue, &file, &stamp, NULL) == 1;
    for (size_t i = 0; dropped && i < file.count; i++)
        dropped = file.entries[i].partitions == 0 || !lmq_id_equal(&file.entries[i].id, id);
    lmq_catalogue_file_free(&file);
    return dropped;
}

int lmq_catalogue_follow(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    int failure = 0;

    /* A new topic can fail to load because it is being deleted already. */
    for (uint64_t tried = catalogue->stamp, stamp;; tried = stamp) {
        struct lmq_catalogue_file file;
        const int changed = read_if_changed(catalogue, &file, &stamp, failure ? NULL : err);
        const bool is_new = changed == 1 && stamp != tried;
        int rc = 0;
        if (is_new) {
            follow_cap(catalogue, &file);
            follow_deletions(catalogue, &file);
        }
        for (size_t i = 0; is_new && rc == 0 && i < file.count; i++)
            rc = follow_entry(catalogue, &file.entries[i], err);
        lmq_catalogue_file_free(&file);
        if (!is_new)
            return failure != 0 ? failure : LMQ_MIN(changed, 0);
        if ((failure = rc) == 0) {
            catalogue->stamp = stamp;
            return 0;
        }
    }
}

/* ---- Saving ---- */

int lmq_catalogue_encode_topics(const struct lmq_catalogue *catalogue,
                                struct lmq_catalogue_file head, struct lmq_buffer *bytes,
                                struct libmq_error *err)
{
    head.max_bytes = lmq_space_cap(catalogue->space);
    head.count = 0;
    if (!(head.entries = calloc(catalogue->by_name.count + 1, sizeof *head.entries)))
        return lmq_fail_memory(err);
    for (size_t i = 0; i < catalogue->by_name.count; i++) {
        const struct lmq_topic *topic = lmq_table_item(&catalogue->by_name, i);
        if (topic->stored.directories > 0)
            head.entries[head.count++] = topic->stored;
    }
    const int rc = lmq_catalogue_encode(&head, bytes, err);
    free(head.entries);
    return rc;
}

LMQ_LOCKED static int encode(struct lmq_catalogue_source *source, int64_t lsn,
                             struct libmq_error *err)
{
    struct lmq_catalogue *catalogue = LMQ_OWNER(source, struct lmq_catalogue, source);
    struct lmq_catalogue_file head = catalogue->head;
    head.revision++;
    head.lsn = lsn;
    head.clock = lmq_clock_read(catalogue->runtime);
    lmq_buffer_free(&source->bytes);
    const int rc = lmq_catalogue_encode_topics(catalogue, head, &source->bytes, err);
    if (rc != 0)
        return rc;
    catalogue->head.revision = head.revision;
    catalogue->head.clock = head.clock;
    source->lsn = lsn;
    source->has_changed = source->is_saved = false;
    return 0;
}

int lmq_catalogue_start_writing(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    catalogue->source.encode = encode;
    return lmq_committer_start(catalogue->committer, &catalogue->head.store, &catalogue->source,
                               err);
}

void lmq_catalogue_touch(struct lmq_catalogue *catalogue)
{
    catalogue->source.has_changed = true;
}

int lmq_catalogue_save(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    lmq_lock(catalogue->runtime);
    lmq_catalogue_touch(catalogue);
    const int rc = lmq_committer_checkpoint(catalogue->committer, false, err);
    lmq_unlock(catalogue->runtime);
    return rc;
}
