/* A segment's index with the marks of its file, which are read when they are first needed. */
#include "segment/private.h"

#include <stdlib.h>

void lmq_index_load(const struct lmq_files *files, struct lmq_segment *segment,
                    const struct lmq_summary *summary)
{
    const bool loaded = lmq_segment_index(segment)->loaded;
    lmq_segment_index_done(segment);
    if (loaded || summary->end.position < LMQ_INDEX_INTERVAL)
        return;

    const struct lmq_path path =
        lmq_segment_path(files->directory, summary->base, LMQ_INDEX_SUFFIX);
    struct lmq_buffer bytes = {0};
    struct lmq_index_file file = {0};
    if (lmq_file_read(files->io, path.text, LMQ_MAX_METADATA_BYTES, &bytes, NULL) != 0 ||
        lmq_index_decode(bytes.data, bytes.size, &file, NULL) != 0 ||
        !lmq_identity_equal(&file.identity, &files->identity) || file.base != summary->base ||
        file.head_crc != summary->head_crc || file.generation != summary->generation)
        file.count = 0;
    while (file.count > 0 && (file.marks[file.count - 1].position > summary->end.position ||
                              file.marks[file.count - 1].offset > summary->end.offset))
        file.count--;

    struct lmq_index *index = lmq_segment_index(segment);
    lmq_index_merge(index, file.marks, file.count);
    index->loaded = true;
    lmq_segment_index_done(segment);
    free(file.marks);
    lmq_buffer_free(&bytes);
}

void lmq_index_save(const struct lmq_files *files, struct lmq_segment *segment,
                    const struct lmq_summary *synced)
{
    /* The pin keeps the cache from dropping the loaded marks before they are encoded. */
    if (synced->end.position < LMQ_INDEX_INTERVAL || lmq_segment_pin(files, segment) < 0)
        return;
    lmq_index_load(files, segment, synced);

    struct lmq_buffer bytes = {0};
    struct lmq_index *index = lmq_segment_index(segment);
    /* A mark past the synced end would be false if a power cut took its batch. */
    const struct lmq_index_file file = {
        files->identity,  synced->base,
        synced->head_crc, synced->generation,
        index->marks,     lmq_index_rank(index, LMQ_BY_POSITION, synced->end.position)};
    const int rc = lmq_index_encode(&file, &bytes, NULL);
    index->saved_position = synced->end.position;
    lmq_segment_index_done(segment);

    const struct lmq_path path = lmq_segment_path(files->directory, synced->base, LMQ_INDEX_SUFFIX);
    if (rc == 0)
        lmq_file_replace(files->io, path.text, &bytes, LMQ_SYNC_INDEX, NULL);
    lmq_buffer_free(&bytes);
    lmq_segment_unpin(segment);
}

struct lmq_mark lmq_segment_floor(const struct lmq_files *files, struct lmq_segment *segment,
                                  const struct lmq_summary *summary, enum lmq_index_key key,
                                  int64_t value)
{
    const struct lmq_mark first = lmq_first_mark(summary->base);
    lmq_index_load(files, segment, summary);
    const struct lmq_index *index = lmq_segment_index(segment);
    struct lmq_mark mark = lmq_index_floor(index, key, value, first);
    /* The writer's marks run ahead of what is readable. */
    if (mark.position >= summary->end.position)
        mark = lmq_index_floor(index, LMQ_BY_POSITION, summary->end.position - 1, first);
    lmq_segment_index_done(segment);
    return mark;
}

struct lmq_mark lmq_segment_mark_after(const struct lmq_files *files, struct lmq_segment *segment,
                                       const struct lmq_summary *summary, int64_t position)
{
    struct lmq_mark mark = summary->end;
    lmq_index_load(files, segment, summary);
    const struct lmq_index *index = lmq_segment_index(segment);
    const size_t rank = lmq_index_rank(index, LMQ_BY_POSITION, position);
    if (rank < index->count && index->marks[rank].position < mark.position)
        mark = index->marks[rank];
    lmq_segment_index_done(segment);
    return mark;
}
