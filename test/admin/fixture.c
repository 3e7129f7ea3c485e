#include "admin/fixture.h"

#include "admin/admin.h"

#include <stdio.h>

void stage_store(struct sim *sim, uint64_t seed)
{
    struct libmq_store *store = scene_start(
        sim, seed, TOPIC_OPTIONS(.segment_bytes = 1024, .partitioner = LIBMQ_PARTITIONER_MURMUR2));
    append_batches(store, RECORDS / PER_BATCH, PER_BATCH, 16);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    OK(libmq_seek(consumer, "t", 0, 10, ERR));
    OK(libmq_commit(consumer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

static struct tally count(int rc, struct libmq_finding *findings)
{
    struct tally tally = {.rc = rc};
    for (const struct libmq_finding *f = findings; f; f = f->next) {
        tally.findings++;
        tally.damage += f->damage;
        tally.lost += f->kind == LIBMQ_FOUND_LOST_RECORDS ? f->end_offset - f->first_offset : 0;
    }
    if (findings) {
        tally.first = *findings;
        snprintf(tally.file, sizeof tally.file, "%s", findings->file);
        snprintf(tally.message, sizeof tally.message, "%s", findings->message);
    }
    libmq_free(findings);
    return tally;
}

struct tally run_verify(struct sim *sim, const char *path)
{
    struct libmq_finding *findings;
    const int rc = lmq_verify(sim_io(sim, false), true, path, NULL, &findings, ERR);
    return count(rc, findings);
}

struct tally run_repair(struct sim *sim, bool dry_run)
{
    struct libmq_finding *findings;
    const int rc = lmq_repair(sim_io(sim, !dry_run), true, "store", MAINTENANCE(.dry_run = dry_run),
                              &findings, ERR);
    return count(rc, findings);
}

uint64_t readable_offsets(struct sim *sim, bool clean)
{
    struct libmq_store *store;
    OK(sim_open(sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &store, ERR));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const struct libmq_message *message;
    uint64_t offsets = 0;
    for (int rc; (rc = libmq_poll(consumer, 0, &message, ERR)) != LIBMQ_ETIMEDOUT;) {
        FAILS(clean || rc == 0 ? 0 : LIBMQ_ECORRUPT, rc);
        if (rc != 0) {
            OK(libmq_seek(consumer, "t", 0, test_error.end_offset, ERR));
            continue;
        }
        REQUIRE(message->offset < 64 && number_of(message->value) == (uint64_t)message->offset);
        offsets |= UINT64_C(1) << message->offset;
    }
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
    return offsets;
}

uint64_t offsets_between(int64_t first, int64_t end)
{
    return (UINT64_C(1) << end) - (UINT64_C(1) << first);
}
