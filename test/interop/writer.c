/* Writes the store and the slices that check.py decodes. expected.py states the same records
 * again, and shares nothing with this file: change both together.
 *
 *   writer STORE SENT_FILE COPIED_FILE
 */
#include <fcntl.h>
#include <libmq.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define TEXT(literal) ((struct libmq_bytes){literal, sizeof(literal) - 1})
#define ABSENT ((struct libmq_bytes){NULL, 0})

#define EPOCH_MS INT64_C(1700000000000)
#define NOISE_BYTES 3000000
#define MANY_HEADERS 200
#define ROLLED_PARTITIONS 3
#define ROLLED_RECORDS 6000
#define MURMUR_PARTITIONS 7
#define MURMUR_RECORDS 1000
#define SLICE_PARTITION 1
#define SLICE_OFFSET 700

struct writer {
    struct libmq_store *store;
    struct libmq_producer *producer;
    unsigned char *noise;
    struct libmq_error err;
};

static void check(const struct writer *writer, int rc)
{
    if (rc == 0)
        return;
    fprintf(stderr, "writer: %s\n", writer->err.message);
    exit(EXIT_FAILURE);
}

static void require(bool ok, const char *what)
{
    if (ok)
        return;
    perror(what);
    exit(EXIT_FAILURE);
}

static unsigned char *make_noise(void)
{
    unsigned char *noise = malloc(NOISE_BYTES);
    require(noise != NULL, "malloc");
    for (uint64_t i = 0; i < NOISE_BYTES; i++)
        noise[i] = (unsigned char)(i * i % 65521);
    return noise;
}

static struct libmq_bytes noise(const struct writer *writer, size_t start, size_t size)
{
    return (struct libmq_bytes){writer->noise + start, size};
}

static void open_store(struct writer *writer, const char *path)
{
    check(writer, libmq_open(path, NULL, &writer->store, &writer->err));
    check(writer, libmq_producer_open(writer->store, NULL, &writer->producer, &writer->err));
}

static void close_store(struct writer *writer)
{
    check(writer, libmq_producer_close(writer->producer, &writer->err));
    check(writer, libmq_close(writer->store, &writer->err));
}

static void ensure(struct writer *writer, const char *topic, struct libmq_topic_options options)
{
    options.size = sizeof options;
    check(writer, libmq_topic_ensure(writer->store, topic, &options, &writer->err));
}

static void produce(struct writer *writer, const char *topic, int32_t partition,
                    const struct libmq_record *record)
{
    check(writer, libmq_produce(writer->producer, topic, partition, record, &writer->err));
}

static void write_nulls(struct writer *writer)
{
    const struct libmq_bytes kinds[] = {ABSENT, TEXT(""), TEXT("text"), TEXT("\0\xff\r\n\x80\0")};
    ensure(writer, "nulls", (struct libmq_topic_options){0});
    for (size_t key = 0; key < COUNT_OF(kinds); key++) {
        for (size_t value = 0; value < COUNT_OF(kinds); value++) {
            const struct libmq_record record = {
                .key = kinds[key], .value = kinds[value], .timestamp = EPOCH_MS};
            produce(writer, "nulls", 0, &record);
        }
    }
}

static void write_headers(struct writer *writer)
{
    const struct libmq_header kinds[] = {
        {TEXT("absent"), ABSENT},
        {TEXT("empty"), TEXT("")},
        {TEXT("twice"), TEXT("1")},
        {TEXT("twice"), TEXT("2")},
        {TEXT(""), TEXT("no name")},
        {TEXT("cl\xc3\xa9"), TEXT("\0\xff")},
        {TEXT("long"), noise(writer, 0, 70000)},
    };
    struct libmq_header headers[MANY_HEADERS];
    for (size_t i = 0; i < MANY_HEADERS; i++)
        headers[i] = kinds[i % COUNT_OF(kinds)];

    static const size_t counts[] = {0, 1, 2, 6, 7, 63, 64, MANY_HEADERS};
    ensure(writer, "headers", (struct libmq_topic_options){0});
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const struct libmq_record record = {
            .headers = headers, .header_count = counts[i], .timestamp = EPOCH_MS};
        produce(writer, "headers", 0, &record);
    }
}

static void write_times(struct writer *writer)
{
    static const int64_t times[] = {
        EPOCH_MS,           EPOCH_MS - 1, EPOCH_MS + 64, 1, EPOCH_MS + (INT64_C(1) << 32),
        EPOCH_MS * 1000000, INT64_MAX,    0 /* now */,   2, EPOCH_MS};
    ensure(writer, "times", (struct libmq_topic_options){0});
    for (size_t i = 0; i < COUNT_OF(times); i++)
        produce(writer, "times", 0, &(struct libmq_record){.timestamp = times[i]});
}

/* Each pair lies on the two sides of a size whose varint takes another byte. */
static void write_sizes(struct writer *writer)
{
    static const size_t sizes[] = {63, 64, 8191, 8192, 1048575, 1048576, NOISE_BYTES, 1};
    ensure(writer, "sizes", (struct libmq_topic_options){0});
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct libmq_bytes bytes = noise(writer, 0, sizes[i]);
        produce(writer, "sizes", 0, &(struct libmq_record){.key = bytes, .timestamp = EPOCH_MS});
        produce(writer, "sizes", 0, &(struct libmq_record){.value = bytes, .timestamp = EPOCH_MS});
    }
}

static void write_rolled(struct writer *writer, size_t first, size_t end)
{
    ensure(writer, "rolled",
           (struct libmq_topic_options){.partitions = ROLLED_PARTITIONS, .segment_bytes = 65536});
    for (size_t i = first; i < end; i++) {
        const struct libmq_header header = {TEXT("trace"), noise(writer, 3 * i, 4)};
        const struct libmq_record record = {
            .key = i % 5 ? noise(writer, i, i % 17) : ABSENT,
            .value = noise(writer, 2 * i, i % 301),
            .headers = &header,
            .header_count = i % 2,
            .timestamp = EPOCH_MS + (int64_t)(i * 7919 % 10007),
        };
        produce(writer, "rolled", (int32_t)(i % ROLLED_PARTITIONS), &record);
        if (i % 97 == 0)
            check(writer, libmq_flush(writer->producer, LIBMQ_FOREVER, &writer->err));
    }
}

static void write_murmur(struct writer *writer)
{
    ensure(writer, "murmur",
           (struct libmq_topic_options){.partitions = MURMUR_PARTITIONS,
                                        .partitioner = LIBMQ_PARTITIONER_MURMUR2});
    for (size_t i = 0; i < MURMUR_RECORDS; i++) {
        const struct libmq_record record = {.key = noise(writer, 11 * i, i % 41),
                                            .timestamp = EPOCH_MS + (int64_t)i};
        produce(writer, "murmur", LIBMQ_ANY_PARTITION, &record);
    }
}

static void send_slice(struct writer *writer, struct libmq_slice *slice, int fd)
{
    check(writer, libmq_slice_send(slice, fd, &writer->err));
}

static void copy_slice(struct writer *writer, struct libmq_slice *slice, int fd)
{
    unsigned char buffer[1000];
    size_t copied;
    do {
        check(writer, libmq_slice_copy(slice, buffer, sizeof buffer, &copied, &writer->err));
        require(write(fd, buffer, copied) == (ssize_t)copied, "write");
    } while (copied > 0);
}

static void save_slices(struct writer *writer, const char *path,
                        void (*save)(struct writer *, struct libmq_slice *, int))
{
    const struct libmq_slice_options options = {.size = sizeof options, .max_bytes = 20000};
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    require(fd >= 0, path);
    for (int64_t offset = SLICE_OFFSET; offset < ROLLED_RECORDS / ROLLED_PARTITIONS;) {
        struct libmq_slice *slice;
        check(writer, libmq_slice_open(writer->store, "rolled", SLICE_PARTITION, offset, 0,
                                       &options, &slice, &writer->err));
        save(writer, slice, fd);
        offset = libmq_slice_describe(slice)->end_offset;
        libmq_slice_close(slice);
    }
    require(close(fd) == 0, path);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: writer STORE SENT_FILE COPIED_FILE\n", stderr);
        return 2;
    }
    struct writer writer = {.noise = make_noise()};
    open_store(&writer, argv[1]);
    write_nulls(&writer);
    write_headers(&writer);
    write_times(&writer);
    write_sizes(&writer);
    write_murmur(&writer);
    write_rolled(&writer, 0, ROLLED_RECORDS / 2);
    close_store(&writer);

    /* A reopened store must go on in the same format, with no gap. */
    open_store(&writer, argv[1]);
    write_rolled(&writer, ROLLED_RECORDS / 2, ROLLED_RECORDS);
    check(&writer, libmq_flush(writer.producer, LIBMQ_FOREVER, &writer.err));
    save_slices(&writer, argv[2], send_slice);
    save_slices(&writer, argv[3], copy_slice);
    close_store(&writer);
    free(writer.noise);
    return 0;
}
