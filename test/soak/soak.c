/* Runs random histories for as long as asked: soak SECONDS POWER_CUTS [FIRST_SEED], where 0 is no
 * limit. Without a seed it starts somewhere new. */
#include "sim/history.h"
#include "support/test.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REPORT_EVERY_S 10

void test_abort(const char *report)
{
    fprintf(stderr, "%s\n", report);
    _Exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: soak SECONDS POWER_CUTS [FIRST_SEED]\n");
        return 2;
    }
    const time_t start = time(NULL);
    const long seconds = strtol(argv[1], NULL, 10);
    const uint64_t goal = strtoull(argv[2], NULL, 10);
    const uint64_t first = argc > 3 ? strtoull(argv[3], NULL, 10) : (uint64_t)start * 1000;
    struct history_result total = {0};
    time_t reported = start;
    for (uint64_t seed = first;; seed++) {
        test_context("replay: make soak-histories SEED=%" PRIu64 " CUTS=1", seed);
        const struct history_result result = history_check(
            &(struct history_plan){.seed = seed, .kind = (enum history_kind)(seed % 3)});
        total.power_cuts += result.power_cuts;
        total.records += result.records;

        const time_t now = time(NULL);
        const bool done = (seconds && now - start >= seconds) || (goal && total.power_cuts >= goal);
        if (done || now - reported >= REPORT_EVERY_S) {
            printf("seeds %" PRIu64 "-%" PRIu64 ": %" PRIu64 " power cuts, %" PRIu64
                   " records, no promise broken\n",
                   first, seed, total.power_cuts, total.records);
            fflush(stdout);
            reported = now;
        }
        if (done)
            return EXIT_SUCCESS;
    }
}
