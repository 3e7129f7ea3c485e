/* Bare system calls: a file for each partition, with no framing, checksum or index. */
#include "subject.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define WRITE_BYTES MIB /* a writer's buffer, which its partitions share equally */

struct buffer {
    unsigned char *bytes;
    size_t used;
};

/* Group commit: threads fill one buffer while a leader writes and syncs the other. */
struct group {
    pthread_mutex_t lock;
    pthread_cond_t synced;
    struct buffer buffers[2];
    uint64_t filling; /* the number of the sync that will cover new records */
    uint64_t done;    /* syncs finished; less than `filling` while one runs */
};

struct store {
    const struct workload *work;
    int files[MAX_PARTITIONS];
    struct group group;
};

struct writer {
    const struct store *store;
    size_t capacity;
    struct buffer buffers[MAX_PARTITIONS];
};

static void *open_store(const char *directory, const struct workload *work)
{
    struct store *store = allocate(1, sizeof *store);
    store->work = work;
    for (unsigned i = 0; i < work->partitions; i++) {
        const struct path path = path_of("%s/%u", directory, i);
        store->files[i] =
            (int)must(open(path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600), path.text);
    }
    return store;
}

static void close_store(void *handle)
{
    struct store *store = handle;
    for (unsigned i = 0; i < store->work->partitions; i++)
        must(close(store->files[i]), "close");
    free(store);
}

static void *open_writer(void *store)
{
    struct writer *writer = allocate(1, sizeof *writer);
    writer->store = store;
    writer->capacity = WRITE_BYTES / writer->store->work->partitions;
    for (unsigned i = 0; i < writer->store->work->partitions; i++)
        writer->buffers[i].bytes = allocate(writer->capacity, 1);
    return writer;
}

static void close_writer(void *handle)
{
    struct writer *writer = handle;
    for (unsigned i = 0; i < writer->store->work->partitions; i++)
        free(writer->buffers[i].bytes);
    free(writer);
}

static void put(struct buffer *buffer, const struct workload *work, uint64_t number)
{
    memcpy(buffer->bytes + buffer->used, record_at(work, number), record_bytes(work));
    buffer->used += record_bytes(work);
}

static void drain(struct buffer *buffer, int file)
{
    if ((size_t)must(write(file, buffer->bytes, buffer->used), "write") != buffer->used)
        die("raw: a write was cut short; is the disk full?");
    buffer->used = 0;
}

static void append(void *handle, uint64_t first, uint64_t end)
{
    struct writer *writer = handle;
    const struct workload *work = writer->store->work;
    const int *files = writer->store->files;
    for (uint64_t number = first; number < end; number++) {
        const unsigned partition = record_partition(work, number);
        struct buffer *buffer = &writer->buffers[partition];
        if (buffer->used + record_bytes(work) > writer->capacity)
            drain(buffer, files[partition]);
        put(buffer, work, number);
    }
    for (unsigned i = 0; i < work->partitions; i++)
        drain(&writer->buffers[i], files[i]);
    for (unsigned i = 0; i < work->partitions; i++)
        must(fdatasync(files[i]), "fdatasync");
}

static void read_all(void *handle, struct tally *tally)
{
    const struct store *store = handle;
    for (unsigned i = 0; i < store->work->partitions; i++)
        tally_add_file(tally, store->files[i],
                       (size_t)must(lseek(store->files[i], 0, SEEK_END), "lseek"));
}

const struct subject subject_raw = {
    .name = "raw",
    .open = open_store,
    .close = close_store,
    .writer_open = open_writer,
    .writer_close = close_writer,
    .append = append,
    .read = read_all,
};

static void *open_group(const char *directory, const struct workload *work)
{
    struct store *store = open_store(directory, work);
    struct group *group = &store->group;
    pthread_mutex_init(&group->lock, NULL);
    pthread_cond_init(&group->synced, NULL);
    for (size_t i = 0; i < COUNT_OF(group->buffers); i++)
        group->buffers[i].bytes =
            allocate((size_t)work->records_per_ack * work->threads, record_bytes(work));
    return store;
}

static void close_group(void *handle)
{
    struct group *group = &((struct store *)handle)->group;
    pthread_mutex_destroy(&group->lock);
    pthread_cond_destroy(&group->synced);
    for (size_t i = 0; i < COUNT_OF(group->buffers); i++)
        free(group->buffers[i].bytes);
    close_store(handle);
}

/* Needs the lock, and releases it. */
static void lead_sync(struct group *group, int file)
{
    struct buffer *buffer = &group->buffers[group->filling++ % 2];
    pthread_mutex_unlock(&group->lock);
    drain(buffer, file);
    must(fdatasync(file), "fdatasync");
    pthread_mutex_lock(&group->lock);
    group->done++;
    pthread_mutex_unlock(&group->lock);
    pthread_cond_broadcast(&group->synced);
}

static void append_in_group(void *handle, uint64_t first, uint64_t end)
{
    struct store *store = handle;
    struct group *group = &store->group;
    pthread_mutex_lock(&group->lock);
    const uint64_t mine = group->filling;
    for (uint64_t number = first; number < end; number++)
        put(&group->buffers[mine % 2], store->work, number);
    while (group->done <= mine && group->done < group->filling)
        pthread_cond_wait(&group->synced, &group->lock);
    if (group->done <= mine)
        lead_sync(group, store->files[0]);
    else
        pthread_mutex_unlock(&group->lock);
}

/* For one partition, and a workload that sets records_per_ack. */
const struct subject subject_raw_group = {
    .name = "raw",
    .open = open_group,
    .close = close_group,
    .append = append_in_group,
    .read = read_all,
};
