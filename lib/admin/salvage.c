/* Rebuilds a catalogue that is damaged, missing or out of date. As a rule the checkpoint has a
 * copy. Without that, each partition's own files say which topic it belongs to and how its keys are
 * placed, and other settings go back to their defaults. */
#include "admin/admin.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* What the directories with one topic's name say. */
struct evidence {
    struct lmq_entry entry;
    int32_t used; /* one past the last partition that has had records */
    bool disagree;
};

struct search {
    struct lmq_io *io;
    struct lmq_table witnesses;
    struct libmq_error failure;
};

static int hear(void *context, const char *name)
{
    struct search *search = context;
    struct lmq_entry seen = {0};
    struct lmq_manifest manifest;
    int32_t partition;
    if (!lmq_partition_name_parse(name, seen.name, &partition))
        return 0;
    const int rc = lmq_directory_identify(search->io, name, &manifest, &search->failure);
    if (rc != 0)
        return rc == LIBMQ_ECORRUPT || search->failure.system_error == ENOTDIR ? 0 : -ECANCELED;

    struct evidence *evidence = lmq_table_find(&search->witnesses, seen.name);
    if (!evidence) {
        if (!lmq_table_reserve(&search->witnesses, 1) || !(evidence = malloc(sizeof *evidence)))
            return -ENOMEM;
        seen.id = manifest.identity.topic;
        *evidence = (struct evidence){.entry = seen};
        lmq_table_add(&search->witnesses, evidence->entry.name, evidence);
    }
    struct lmq_entry *entry = &evidence->entry;
    evidence->disagree |=
        !lmq_identity_equal(&manifest.identity, &(struct lmq_identity){entry->id, partition});
    entry->partitions = entry->directories = LMQ_MAX(entry->partitions, partition + 1);
    if (manifest.count > 1 || manifest.start > 0 ||
        search->io->size(search->io, lmq_segment_path(name, 0, LMQ_SEGMENT_SUFFIX).text) > 0)
        evidence->used = LMQ_MAX(evidence->used, partition + 1);
    if (manifest.partitioner)
        entry->settings[LMQ_SETTING_PARTITIONER] = manifest.partitioner;
    return 0;
}

LMQ_UNLOCKED static void report(const struct lmq_catalogue *catalogue, const char *topic,
                                const char *what, const char *remedy)
{
    struct libmq_finding finding = lmq_finding(LIBMQ_FOUND_BAD_METADATA, topic, -1);
    finding.file = LMQ_CATALOGUE_NAME;
    lmq_report(lmq_catalogue_runtime(catalogue), finding, LMQ_CATALOGUE_NAME ": %s%s%s%s; %s %s",
               *topic ? "topic \"" : "", topic, *topic ? "\" " : "", what,
               lmq_runtime_is_read_only(lmq_catalogue_runtime(catalogue)) ? "a repair takes"
                                                                          : "the repair took",
               remedy);
}

static struct lmq_entry *find_entry(const struct lmq_catalogue_file *file, size_t count,
                                    const struct lmq_entry *like)
{
    return count ? bsearch(like, file->entries, count, sizeof *like, lmq_entry_compare) : NULL;
}

static bool has_id(const struct lmq_catalogue_file *file, const struct lmq_id *id)
{
    for (size_t i = 0; i < file->count; i++)
        if (lmq_id_equal(&file->entries[i].id, id))
            return true;
    return false;
}

/* Returns whether the file changed. Its first `sorted` entries are those that it came with. */
LMQ_UNLOCKED static bool amend(const struct lmq_catalogue *catalogue,
                               struct lmq_catalogue_file *file, size_t sorted,
                               const struct evidence *evidence)
{
    struct lmq_entry seen = evidence->entry;
    struct lmq_entry *entry = find_entry(file, sorted, &seen);
    if (entry && lmq_id_equal(&entry->id, &seen.id)) {
        /* Records show that a creation which the file calls unfinished was finished. */
        if (seen.partitions <= entry->directories &&
            (entry->deleting || evidence->used <= entry->partitions))
            return false;
        entry->partitions = entry->directories = seen.partitions;
        entry->deleting = false;
        report(catalogue, seen.name, "has more partitions than it lists", "them in");
        return true;
    }
    if (has_id(file, &seen.id) || (!entry && file->count == LIBMQ_MAX_TOPICS))
        return false;
    char remedy[128];
    snprintf(remedy, sizeof remedy,
             "it in, with default settings and the %d partition%s that directories show",
             (int)seen.partitions, seen.partitions == 1 ? "" : "s");
    report(catalogue, seen.name, entry ? "is not the one that it lists" : "is not listed", remedy);
    lmq_settings_apply(&seen, &(struct libmq_topic_options){0});
    *(entry ? entry : &file->entries[file->count++]) = seen;
    return true;
}

LMQ_UNLOCKED static int amend_topics(const struct lmq_catalogue *catalogue,
                                     struct lmq_catalogue_file *file, bool *changed,
                                     struct libmq_error *err)
{
    struct search search = {.io = lmq_runtime_io(lmq_catalogue_runtime(catalogue))};
    const int result = search.io->list(search.io, ".", hear, &search);
    int rc = result == -ECANCELED ? lmq_error_copy(err, &search.failure)
                                  : lmq_io_check(result, "list", "the store", err);
    const size_t sorted = file->count;
    size_t capacity = file->count;
    if (rc == 0 && !lmq_grow(&file->entries, &capacity, sorted + search.witnesses.count,
                             sizeof *file->entries))
        rc = lmq_fail_memory(err);
    for (size_t i = 0; i < search.witnesses.count; i++) {
        struct evidence *evidence = lmq_table_item(&search.witnesses, i);
        if (rc == 0 && !evidence->disagree)
            *changed |= amend(catalogue, file, sorted, evidence);
        free(evidence);
    }
    lmq_table_free(&search.witnesses);
    return rc;
}

LMQ_UNLOCKED static int amend_store(const struct lmq_catalogue *catalogue,
                                    struct lmq_catalogue_file *file, bool *changed,
                                    struct libmq_error *err)
{
    struct lmq_io *io = lmq_runtime_io(lmq_catalogue_runtime(catalogue));
    struct lmq_manifest manifest;
    const int rc = lmq_directory_identify(io, LMQ_JOURNAL_TOPIC "-0", &manifest, err);
    if (rc == LIBMQ_ECORRUPT)
        return *changed ? lmq_io_check(io->random(io, &file->store, sizeof file->store), "make",
                                       "an id", err)
                        : 0;
    if (rc == 0 && !lmq_id_equal(&manifest.identity.topic, &file->store) &&
        !has_id(file, &manifest.identity.topic)) {
        if (!*changed)
            report(catalogue, "", "it is another store's",
                   "the id that " LMQ_JOURNAL_TOPIC "-0 has");
        file->store = manifest.identity.topic;
        *changed = true;
    }
    return rc;
}

static int keep_old_file(struct lmq_io *io, struct libmq_error *err)
{
    struct lmq_buffer bytes = {0};
    int rc = lmq_file_read(io, LMQ_CATALOGUE_NAME, LMQ_MAX_METADATA_BYTES, &bytes, err);
    if (rc == 0)
        rc = lmq_file_write(io, LMQ_CATALOGUE_NAME LMQ_DAMAGED_SUFFIX, &bytes, LMQ_SYNC_SET_ASIDE,
                            err);
    lmq_buffer_free(&bytes);
    return rc == LIBMQ_ECORRUPT ? 0 : rc;
}

int lmq_catalogue_salvage(struct lmq_catalogue *catalogue, struct libmq_error *err)
{
    struct lmq_runtime *runtime = lmq_catalogue_runtime(catalogue);
    struct lmq_catalogue_file file;
    struct libmq_error fault;
    int rc = lmq_catalogue_begin_read(catalogue, &file, &fault, err);
    const bool has_no_copy = file.file_mode == 0;
    bool changed = rc == 0 && has_no_copy;
    if (changed)
        file.file_mode = 0600;
    if (rc == 0 && fault.code != 0)
        report(catalogue, "", fault.message,
               has_no_copy ? "the topics from their directories" : "the checkpoint's copy");
    if (rc == 0 && (rc = amend_store(catalogue, &file, &changed, err)) == 0)
        rc = amend_topics(catalogue, &file, &changed, err);
    if (rc == 0)
        rc = lmq_catalogue_install(catalogue, &file, err);
    lmq_catalogue_file_free(&file);
    if (rc != 0 || (!changed && fault.code == 0) || lmq_runtime_is_read_only(runtime))
        return rc;
    lmq_lock(runtime);
    lmq_catalogue_touch(catalogue);
    lmq_unlock(runtime);
    return keep_old_file(lmq_runtime_io(runtime), err);
}
