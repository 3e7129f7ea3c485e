/* What is measured, and what libmq should reach. */
#ifndef BENCH_SCENARIOS_H
#define BENCH_SCENARIOS_H

#include "metrics.h"

#define MAX_SUBJECTS 8
#define MAX_METRICS 3
#define MAX_TARGETS 3

#define BEST_PEER "best peer"
#define BASELINE "libmq-baseline"
#define ABSOLUTE "1"

/* libmq's median should be `ratio` times that of `against`, or better. */
struct target {
    const char *against; /* a subject's name, BEST_PEER or BASELINE; or ABSOLUTE, for a bound */
    double ratio;
    const struct subject *ours;  /* NULL means subject_libmq */
    const struct metric *metric; /* NULL means each of the scenario's */
    bool is_alternative;         /* meeting either this target or the one before it is enough */
};

/* Each list ends at its first empty item, or when it is full. */
struct scenario {
    const char *name;
    const char *family; /* another name that selects it, or NULL */
    const char *summary;
    const struct workload *work;
    const struct workload *baseline; /* if set, libmq also takes turns at this, as BASELINE */
    void (*prepare)(const struct trial *trial); /* once, before the rounds; may be NULL */
    struct sample (*run)(const struct trial *trial);
    const struct subject *subjects[MAX_SUBJECTS];
    const struct metric *metrics[MAX_METRICS];
    struct target targets[MAX_TARGETS];
};

/* Ends with one that has no name. */
extern const struct scenario scenarios[];

#endif
