#include "report.h"

#include <libmq.h>
#include <sched.h>
#include <stdio.h>

static void print_backend(const char *scratch)
{
    struct libmq_store *store;
    struct libmq_stats stats = {.size = sizeof stats};
    struct libmq_error err;
    if (libmq_open(scratch, NULL, &store, &err) != 0 || libmq_store_stats(store, &stats, &err) != 0)
        die("%s", err.message);
    if (stats.backend == LIBMQ_BACKEND_URING)
        printf("libmq %s on io_uring.\n", libmq_version());
    else
        printf("libmq %s on plain system calls: %s.\n", libmq_version(), stats.backend_reason);
    if (libmq_close(store, &err) != 0)
        die("%s", err.message);
    empty_directory(scratch);
}

void report_conditions(const struct options *options, const char *scratch)
{
    cpu_set_t cpus;
    must(sched_getaffinity(0, sizeof cpus, &cpus), "sched_getaffinity");
    print_backend(scratch);
    printf("%u rounds, under %s. The scheduler places the threads, on %d CPUs.\n", options->rounds,
           options->directory, CPU_COUNT(&cpus));
    if (options->quick)
        puts("These runs are too short for their figures to be quoted.");
}

static void print_figure(double figure)
{
    const char *prefix = " kMG";
    for (; figure >= 1000 && prefix[1]; prefix++)
        figure /= 1000;
    printf(" %8.2f %c", figure, *prefix);
}

static void print_row(const struct result *result, size_t metric)
{
    printf("  %-16s", result->name);
    if (result->subject->missing) {
        printf(" skipped: %s when mqbench was built\n", result->subject->missing);
        return;
    }
    print_figure(result->spreads[metric].median);
    print_figure(result->spreads[metric].min);
    print_figure(result->spreads[metric].max);
    putchar('\n');
}

/* The fastest subject that ran and answers to the name, or NULL. */
static const struct result *find(const struct results *results, size_t metric, const char *name)
{
    const struct result *best = NULL;
    for (size_t i = 0; i < results->count; i++) {
        const struct result *result = &results->items[i];
        const bool answers =
            strcmp(name, BEST_PEER) == 0 ? result->subject->peer : strcmp(name, result->name) == 0;
        if (answers && !result->subject->missing &&
            (!best || result->spreads[metric].median > best->spreads[metric].median))
            best = result;
    }
    return best;
}

static const struct target *target_against(const struct scenario *scenario, const char *name)
{
    for (size_t i = 0; i < MAX_TARGETS && scenario->targets[i].against; i++)
        if (strcmp(scenario->targets[i].against, name) == 0)
            return &scenario->targets[i];
    return NULL;
}

static void print_ratio(const struct results *results, size_t metric, const char *against)
{
    const struct result *ours = find(results, metric, subject_libmq.name);
    const struct result *theirs = find(results, metric, against);
    const struct target *target = target_against(results->scenario, against);
    if (!ours || !theirs) {
        if (ours && target)
            printf("  libmq was not compared with %s; target %.2f\n", against, target->ratio);
        return;
    }
    const double ratio = ours->spreads[metric].median / theirs->spreads[metric].median;
    printf("  libmq is %.2f x %s", ratio, against);
    if (strcmp(against, theirs->name) != 0)
        printf(" (%s)", theirs->name);
    if (target)
        printf("; target %.2f, %s", target->ratio, ratio >= target->ratio ? "met" : "MISSED");
    putchar('\n');
}

static void print_ratios(const struct results *results, size_t metric)
{
    const struct target *targets = results->scenario->targets;
    print_ratio(results, metric, subject_raw.name);
    print_ratio(results, metric, BEST_PEER);
    for (size_t i = 0; i < MAX_TARGETS && targets[i].against; i++)
        if (strcmp(targets[i].against, subject_raw.name) != 0 &&
            strcmp(targets[i].against, BEST_PEER) != 0)
            print_ratio(results, metric, targets[i].against);
}

void report_table(const struct results *results)
{
    const struct scenario *scenario = results->scenario;
    for (size_t metric = 0; metric < MAX_METRICS && scenario->metrics[metric]; metric++) {
        printf("\n%s%s: %" PRIu64 " records of %zu B; %s\n", scenario->name,
               scenario->metrics[metric]->suffix, results->records, scenario->work->value_bytes,
               scenario->summary);
        printf("  %-16s %10s %10s %10s\n", scenario->metrics[metric]->unit, "median", "min", "max");
        for (size_t i = 0; i < results->count; i++)
            print_row(&results->items[i], metric);
        print_ratios(results, metric);
    }
}

void report_json(const struct results *results)
{
    const struct scenario *scenario = results->scenario;
    for (size_t metric = 0; metric < MAX_METRICS && scenario->metrics[metric]; metric++) {
        for (size_t i = 0; i < results->count; i++) {
            const struct result *result = &results->items[i];
            const struct spread *spread = &result->spreads[metric];
            printf("{\"scenario\":\"%s%s\",\"subject\":\"%s\",\"unit\":\"%s\",", scenario->name,
                   scenario->metrics[metric]->suffix, result->name,
                   scenario->metrics[metric]->unit);
            if (result->subject->missing)
                printf("\"median\":null,\"min\":null,\"max\":null,\"skipped\":\"%s\"}\n",
                       result->subject->missing);
            else
                printf("\"median\":%.1f,\"min\":%.1f,\"max\":%.1f}\n", spread->median, spread->min,
                       spread->max);
        }
    }
}
