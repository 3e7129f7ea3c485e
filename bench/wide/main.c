/* mqsurvey DIRECTORY [PREFIX]...: runs the cases whose names start with a prefix, or all. */
#include "survey.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LIMIT_S 60
#define GROWTH 10

struct timing {
    double seconds;
    double cpu_seconds;
    double peak_mib; /* of the whole case, with its setting up */
    bool is_complete;
};

/* The child that runs a case shares this with its parent. */
static struct timing *timing;

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void start(void)
{
    timing->cpu_seconds -= seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    timing->seconds -= seconds_on(CLOCK_MONOTONIC);
}

void stop(void)
{
    timing->seconds += seconds_on(CLOCK_MONOTONIC);
    timing->cpu_seconds += seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

static struct timing run(const struct survey_case *chosen, int size)
{
    char directory[] = "mqsurvey-XXXXXX";
    struct rusage usage = {0};
    int status = 0;
    *timing = (struct timing){0};
    require(mkdtemp(directory), "mkdtemp");
    const pid_t child = fork();
    if (child == 0) {
        alarm(LIMIT_S);
        require(chdir(directory) == 0, "chdir");
        chosen->run(size);
        _Exit(EXIT_SUCCESS);
    }
    require(child > 0 && wait4(child, &status, 0, &usage) == child, "fork");
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    timing->is_complete = status == 0;
    timing->peak_mib = (double)usage.ru_maxrss / 1024;
    require(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM), chosen->name);
    return *timing;
}

static void survey(const struct survey_case *chosen)
{
    const struct timing small = run(chosen, chosen->size);
    const struct timing large = small.is_complete ? run(chosen, GROWTH * chosen->size) : small;
    printf("%-26s %8d %-10s", chosen->name, chosen->size, chosen->item);
    if (small.is_complete)
        printf(" %10.3f", small.seconds * 1e6 / chosen->size);
    if (large.is_complete)
        printf(" %10.3f %10.3f %6.1f %7.0f\n", large.seconds * 1e6 / GROWTH / chosen->size,
               large.cpu_seconds * 1e6 / GROWTH / chosen->size,
               large.seconds / GROWTH / small.seconds, large.peak_mib);
    else
        printf(" over %d s\n", LIMIT_S);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const struct survey_case *const lists[] = {
        record_cases,      topic_cases, group_cases, queue_cases, crowd_cases,
        transaction_cases, event_cases, store_cases, call_cases,  NULL};
    if (argc < 2 || chdir(argv[1]) != 0) {
        fputs("usage: mqsurvey DIRECTORY [PREFIX]...\n", stderr);
        return 2;
    }
    timing = mmap(NULL, sizeof *timing, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(timing != MAP_FAILED, "mmap");
    printf("%-26s %19s %10s %10s %10s %6s %7s\n", "case", "size", "us each", "at 10x", "its CPU",
           "growth", "MiB");
    fflush(stdout);
    for (const struct survey_case *const *list = lists; *list; list++) {
        for (const struct survey_case *each = *list; each->name; each++) {
            bool is_chosen = argc == 2;
            for (int i = 2; i < argc; i++)
                is_chosen |= strncmp(each->name, argv[i], strlen(argv[i])) == 0;
            if (is_chosen)
                survey(each);
        }
    }
    return EXIT_SUCCESS;
}
