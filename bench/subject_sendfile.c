/* Bare sendfile(2) of libmq's segment files: opened beforehand, and each sent whole. */
#include "subject.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

struct store {
    size_t count;
    int *segments;
};

static int is_segment(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return suffix && strcmp(suffix, ".log") == 0;
}

static void *open_store(const char *directory, const struct workload *work)
{
    (void)work;
    const struct path partition = path_of("%s/" BENCH_TOPIC "-0", directory);
    struct store *store = allocate(1, sizeof *store);
    struct dirent **entries;
    store->count =
        (size_t)must(scandir(partition.text, &entries, is_segment, alphasort), partition.text);
    store->segments = allocate(store->count, sizeof *store->segments);
    for (size_t i = 0; i < store->count; i++) {
        const struct path path = path_of("%s/%s", partition.text, entries[i]->d_name);
        store->segments[i] = (int)must(open(path.text, O_RDONLY | O_CLOEXEC), path.text);
        free(entries[i]);
    }
    free((void *)entries);
    return store;
}

static void close_store(void *handle)
{
    struct store *store = handle;
    for (size_t i = 0; i < store->count; i++)
        close(store->segments[i]);
    free(store->segments);
    free(store);
}

static void send_segments(void *handle, int socket)
{
    const struct store *store = handle;
    for (size_t i = 0; i < store->count; i++) {
        off_t position = 0;
        while (must(sendfile(socket, store->segments[i], &position, INT_MAX), "sendfile") > 0)
            continue;
    }
}

const struct subject subject_raw_sendfile = {
    .name = "raw",
    .open = open_store,
    .close = close_store,
    .send = send_segments,
    .written_by = &subject_libmq,
};
