/* What the tests of verify, repair and backup share. */
#ifndef TEST_ADMIN_FIXTURE_H
#define TEST_ADMIN_FIXTURE_H

#include "sim/scene.h"

#define PER_BATCH 3
#define BATCH_BYTES 130
#define PER_SEGMENT (7 * PER_BATCH)
#define RECORDS (20 * PER_BATCH)

#define MAINTENANCE(...)                                                                           \
    (&(struct libmq_maintenance_options){.size = sizeof(struct libmq_maintenance_options),         \
                                         __VA_ARGS__})

/* A closed store whose t-0 has RECORDS in three segments, and whose group "g" has committed 10. */
void stage_store(struct sim *sim, uint64_t seed);

struct tally {
    int rc;
    size_t findings;
    size_t damage;
    int64_t lost;
    struct libmq_finding first; /* its strings are in the two below */
    char file[128];
    char message[1024];
};

struct tally run_verify(struct sim *sim, const char *path);
struct tally run_repair(struct sim *sim, bool dry_run);

/* The offsets of t-0 that a consumer gets, as bits. With `clean`, it must meet no error. */
uint64_t readable_offsets(struct sim *sim, bool clean);
uint64_t offsets_between(int64_t first, int64_t end);

#endif
