/* Two producers run transactions over the topic "t" of a new store, and one is left open. Then the
 * partition is sent twice: in default slices, and in raw ones, whose aborted transactions it
 * prints.
 *
 *   transactor STORE DEFAULT_FILE RAW_FILE
 */
#include <fcntl.h>
#include <inttypes.h>
#include <libmq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct libmq_error err;

static void check(int rc)
{
    if (rc == 0)
        return;
    fprintf(stderr, "transactor: %s\n", err.message);
    exit(EXIT_FAILURE);
}

static void add(struct libmq_producer *producer, const char *value)
{
    const struct libmq_record record = {.value = {value, strlen(value)}};
    check(libmq_produce_wait(producer, "t", 0, &record, LIBMQ_FOREVER, NULL, &err));
}

static void transact(struct libmq_producer *a, struct libmq_producer *b)
{
    check(libmq_transaction_begin(a, NULL, &err));
    check(libmq_transaction_begin(b, NULL, &err));
    add(a, "kept 1");
    add(b, "aborted 1");
    add(a, "kept 2");
    add(b, "aborted 2");
    check(libmq_transaction_commit(a, &err));
    check(libmq_transaction_abort(b, &err));
    add(a, "kept 3");
    check(libmq_transaction_begin(b, NULL, &err));
    add(b, "kept 4");
    check(libmq_transaction_commit(b, &err));
    check(libmq_transaction_begin(a, NULL, &err));
    add(a, "open");
}

static void send_all(struct libmq_store *store, bool raw, const char *path)
{
    const struct libmq_slice_options options = {.size = sizeof options, .raw = raw};
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct libmq_slice *slice;
    int rc;
    for (int64_t offset = 0;
         (rc = libmq_slice_open(store, "t", 0, offset, 0, &options, &slice, &err)) == 0;) {
        const struct libmq_slice_info *info = libmq_slice_describe(slice);
        for (size_t i = 0; i < info->aborted_count; i++)
            printf("%" PRId64 " %" PRId64 "\n", info->aborted[i].producer_id,
                   info->aborted[i].first_offset);
        check(libmq_slice_send(slice, fd, &err));
        offset = info->end_offset;
        libmq_slice_close(slice);
    }
    check(rc == LIBMQ_ETIMEDOUT ? 0 : rc);
    close(fd);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const struct libmq_producer_options named = {.size = sizeof named, .name = "a"};
    struct libmq_store *store;
    struct libmq_producer *a;
    struct libmq_producer *b;
    check(libmq_open(argv[1], NULL, &store, &err));
    check(libmq_topic_create(store, "t", NULL, &err));
    check(libmq_producer_open(store, &named, &a, &err));
    check(libmq_producer_open(store, NULL, &b, &err));
    transact(a, b);
    send_all(store, false, argv[2]);
    send_all(store, true, argv[3]);
    check(libmq_producer_close(a, &err));
    check(libmq_producer_close(b, &err));
    check(libmq_close(store, &err));
    return 0;
}
