/* A bare overwrite and sync: the least that a durable acknowledgement costs.
 *
 * The records of all partitions go to one file, which was written and synced beforehand, so that a
 * sync has no size or block map to update. There is no framing, checksum or index. */
#include "subject.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct store {
    const struct workload *work;
    int file;
    size_t used_bytes;
    unsigned char *buffer; /* holds the records of one acknowledgement */
};

static void write_at(int file, const void *bytes, size_t size, size_t position)
{
    if ((size_t)must(pwrite(file, bytes, size, (off_t)position), "pwrite") != size)
        die("overwrite: a write was cut short; is the disk full?");
}

static void *open_store(const char *directory, const struct workload *work)
{
    static const unsigned char zeros[FILL_BYTES];
    const struct path path = path_of("%s/log", directory);
    struct store *store = allocate(1, sizeof *store);
    store->work = work;
    store->buffer = allocate((size_t)work->records_per_ack, record_bytes(work));
    store->file = (int)must(open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600), path.text);
    for (size_t at = 0; at < work->records * record_bytes(work); at += FILL_BYTES)
        write_at(store->file, zeros, FILL_BYTES, at);
    must(fsync(store->file), "fsync");
    return store;
}

static void close_store(void *handle)
{
    struct store *store = handle;
    must(close(store->file), "close");
    free(store->buffer);
    free(store);
}

static void append(void *handle, uint64_t first, uint64_t end)
{
    struct store *store = handle;
    const size_t size = record_bytes(store->work);
    size_t filled = 0;
    for (uint64_t number = first; number < end; number++, filled += size)
        memcpy(store->buffer + filled, record_at(store->work, number), size);
    write_at(store->file, store->buffer, filled, store->used_bytes);
    must(fdatasync(store->file), "fdatasync");
    store->used_bytes += filled;
}

static void read_all(void *handle, struct tally *tally)
{
    const struct store *store = handle;
    tally_add_file(tally, store->file, store->used_bytes);
}

/* For a workload that sets records_per_ack. */
const struct subject subject_overwrite = {
    .name = "overwrite",
    .single_threaded = true,
    .open = open_store,
    .close = close_store,
    .append = append,
    .read = read_all,
};
