#include "records.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define READ_BYTES (128 * KIB) /* small enough to stay in the processor's cache */

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

void records_make(struct workload *work)
{
    const size_t size = (size_t)work->records + record_bytes(work);
    work->stream = allocate(size, 1);
    for (size_t i = 0; i < size; i++)
        work->stream[i] = (unsigned char)mix(i);
}

void records_free(struct workload *work)
{
    free(work->stream);
    work->stream = NULL;
}

uint64_t record_hash(const void *record, size_t size)
{
    const unsigned char *bytes = record;
    uint64_t hash = size;
    uint64_t word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash ^ word);
    }
    word = 0;
    memcpy(&word, bytes, size);
    return mix(hash ^ word);
}

struct tally tally_start(const struct workload *work, const char *subject)
{
    return (struct tally){
        .work = work,
        .subject = subject,
        .ordered = work->threads == 1 && work->partitions == 1,
    };
}

void tally_add_file(struct tally *tally, int file, size_t file_bytes)
{
    const size_t size = record_bytes(tally->work);
    const size_t capacity = READ_BYTES / size * size;
    unsigned char *bytes = allocate(capacity, 1);
    posix_fadvise(file, 0, 0, POSIX_FADV_SEQUENTIAL);
    for (size_t position = 0; position < file_bytes; position += capacity) {
        const size_t wanted = file_bytes - position < capacity ? file_bytes - position : capacity;
        const size_t got = (size_t)must(pread(file, bytes, wanted, (off_t)position), "pread");
        for (size_t at = 0; at + size <= got; at += size)
            tally_add(tally, bytes + at, size);
    }
    free(bytes);
}

void tally_finish_ranges(const struct tally *tally, const struct range *ranges, size_t count)
{
    const struct workload *work = tally->work;
    uint64_t written = 0;
    for (size_t i = 0; i < count; i++)
        written += ranges[i].end - ranges[i].first;
    if (tally->count != written)
        die("%s: %" PRIu64 " records were written, but %" PRIu64 " came back", tally->subject,
            written, tally->count);
    if (tally->ordered)
        return;
    uint64_t digest = 0;
    for (size_t i = 0; i < count; i++)
        for (uint64_t number = ranges[i].first; number < ranges[i].end; number++)
            digest += record_hash(record_at(work, number), record_bytes(work));
    if (digest != tally->digest)
        die("%s: the records that came back are not those that were written", tally->subject);
}

void tally_finish(const struct tally *tally)
{
    tally_finish_ranges(tally, &(struct range){0, tally->work->records}, 1);
}
