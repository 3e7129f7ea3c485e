/* Runs the tests, several at a time. The environment chooses which, and how:
 *
 *   CK_RUN_SUITE=io/queue   only the tests of that file
 *   CK_RUN_CASE=NAME        only that test
 *   TEST_EXCEPT='A B'       not the tests of those files, which are named like suites
 *   TEST_JOBS=N             that many at a time; the default is two for each core
 *   TEST_TIMES=1            print the elapsed time and the processor time of each test
 *   SOAK=1                  use the long count wherever a test calls rounds()
 *   TEST_STRIDE=N           take every Nth seed, run of a long loop test, and call of a history
 *   NO_SKIPS=1              fail if a test is skipped
 */
#include "support/test.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef LMQ_WITH_URING
#define LMQ_WITH_URING 1
#endif
#if LMQ_WITH_URING
#include <linux/io_uring.h>
#endif

/* Only a hang takes this long, even under a sanitizer on a busy machine. */
/* TEST_STRIDE leaves out no run of a test that has no more than these. */
#define FEW_RUNS 6

#define TIMEOUT_S 300

/* Check has no skipped result, so a skip travels as a failure whose message starts with this. */
#define SKIP_MARK "skipped: "

/* The workers share this. Each takes the next run that no other has taken. */
struct tally {
    atomic_int taken;
    atomic_int passed;
    atomic_int skipped;
};

static struct test *first_test;
static struct test **last_test = &first_test;
static char scratch[PATH_MAX];
static bool has_ring;

void test_register(struct test *test)
{
    *last_test = test;
    last_test = &test->next;
}

void test_abort(const char *report)
{
    ck_abort_msg("%s", report);
    abort();
}

void test_skip(const char *reason)
{
    ck_abort_msg(SKIP_MARK "%s", reason);
    abort();
}

enum libmq_backend backend_of_run(int run)
{
    if (run % 2)
        return LIBMQ_BACKEND_PLAIN;
    if (!has_ring)
        test_skip(LMQ_WITH_URING ? "the kernel refuses io_uring, or is older than Linux 5.12"
                                 : "the library was built with WITH_URING=0");
    return LIBMQ_BACKEND_URING;
}

#if LMQ_WITH_URING
static bool child_succeeds(pid_t child)
{
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* This asks the kernel and not libmq, so that a library that can't use a ring fails its tests. */
static bool kernel_offers_ring(void)
{
    const pid_t child = fork();
    if (child == 0) {
        struct io_uring_params parameters = {0};
        const long ring = syscall(SYS_io_uring_setup, 1, &parameters);
        _exit(ring < 0 || !(parameters.features & IORING_FEAT_NATIVE_WORKERS) ||
              syscall(SYS_io_uring_enter, ring, 0, 0, 0, NULL, 0L) != 0);
    }
    return child_succeeds(child);
}
#endif

/* An empty variable counts as unset. */
static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_in_suite(const struct test *test, const char *suite, size_t length)
{
    const char *name = test->file + strlen("test/");
    return strncmp(name, suite, length) == 0 && strcmp(name + length, ".c") == 0;
}

/* Returns whether the suite exists. */
static bool leave_out(const char *suite, size_t length)
{
    bool exists = false;
    for (struct test *test = first_test; test; test = test->next) {
        if (is_in_suite(test, suite, length)) {
            test->runs = 0;
            exists = true;
        }
    }
    return exists;
}

static int step_of(const struct test *test)
{
    return test->runs > FEW_RUNS ? (int)stride() : 1;
}

/* Takes the runs away from each test that was not asked for. Returns how many runs are left. */
static int choose_runs(void)
{
    const char *except = setting("TEST_EXCEPT");
    while (except && *(except += strspn(except, " "))) {
        const size_t length = strcspn(except, " ");
        if (!leave_out(except, length)) {
            fprintf(stderr, "TEST_EXCEPT: there is no suite %.*s\n", (int)length, except);
            return 0;
        }
        except += length;
    }
    const char *suite = setting("CK_RUN_SUITE");
    const char *name = setting("CK_RUN_CASE");
    int runs = 0;
    for (struct test *test = first_test; test; test = test->next) {
        if ((suite && !is_in_suite(test, suite, strlen(suite))) ||
            (name && strcmp(test->name, name) != 0))
            test->runs = 0;
        runs += (test->runs + step_of(test) - 1) / step_of(test);
    }
    if (runs == 0)
        fprintf(stderr, "no test matches CK_RUN_SUITE=%s CK_RUN_CASE=%s\n", suite ? suite : "",
                name ? name : "");
    return runs;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    return walk->level > 0 ? remove(path) : 0;
}

static double elapsed_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double children_cpu_s(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static void count_result(struct tally *tally, const struct test *test, int run, TestResult *result)
{
    if (tr_rtype(result) == CK_PASS)
        tally->passed++;
    else if (strncmp(tr_msg(result), SKIP_MARK, strlen(SKIP_MARK)) == 0) {
        tally->skipped++;
        printf("SKIP  %s %s[%d]: %s\n", test->file, test->name, run,
               tr_msg(result) + strlen(SKIP_MARK));
    } else
        printf("FAIL  %s %s[%d]: %s (last assertion at %s:%d)\n", test->file, test->name, run,
               tr_msg(result), tr_lfile(result) ? tr_lfile(result) : "?", tr_lno(result));
}

static void run_once(struct tally *tally, const struct test *test, int run)
{
    TCase *tcase = tcase_create(test->name);
    tcase_set_timeout(tcase, TIMEOUT_S);
    tcase_add_loop_test(tcase, *test->body, run, run + 1);
    Suite *suite = suite_create(test->file);
    suite_add_tcase(suite, tcase);
    /* It is static so that LeakSanitizer finds it from the test's process. */
    static SRunner *runner;
    runner = srunner_create(suite);

    const double began_s = elapsed_s();
    const double cpu_before_s = children_cpu_s();
    srunner_run(runner, test->file, test->name, CK_SILENT);
    if (setting("TEST_TIMES"))
        printf("TIME  %6.2f s %6.2f s  %s %s[%d]\n", elapsed_s() - began_s,
               children_cpu_s() - cpu_before_s, test->file, test->name, run);
    if (srunner_ntests_run(runner) == 1) {
        TestResult **results = srunner_results(runner);
        count_result(tally, test, run, results[0]);
        free(results);
    }
    srunner_free(runner);
}

/* The worker empties the directory, so that a test that crashes leaves nothing behind either. */
static void work(struct tally *tally)
{
    const char *parent = setting("TMPDIR");
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/libmq-test-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(pattern) || !realpath(pattern, scratch)) {
        perror(pattern);
        return;
    }
    int number = 0;
    int mine = tally->taken++;
    for (const struct test *test = first_test; test; test = test->next) {
        for (int run = 0; run < test->runs; run += step_of(test)) {
            if (number++ != mine)
                continue;
            if (chdir(scratch) == 0)
                run_once(tally, test, run);
            nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
            mine = tally->taken++;
        }
    }
    rmdir(scratch);
}

/* Many tests wait for the disk, so one worker for each core would leave the cores idle. A single
 * worker stays in this process, where a debugger can follow it with CK_FORK=no. */
static void run_workers(struct tally *tally, int runs)
{
    const char *chosen = setting("TEST_JOBS");
    const long jobs = chosen ? strtol(chosen, NULL, 10) : 2 * sysconf(_SC_NPROCESSORS_ONLN);
    if (jobs <= 1 || runs == 1) {
        work(tally);
        return;
    }
    for (long i = 0; i < jobs && i < runs; i++) {
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGTERM);
            work(tally);
            _exit(EXIT_SUCCESS);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

/* When a cancelled thread ends, AddressSanitizer takes its own call to sigaltstack() for a fault.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "use_sigaltstack=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    const int runs = choose_runs();
    struct tally *tally =
        mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (runs == 0 || tally == MAP_FAILED)
        return EXIT_FAILURE;
#if LMQ_WITH_URING
    has_ring = kernel_offers_ring();
#endif
    run_workers(tally, runs);

    /* A run that gave no result, as when its worker died, counts as failed. */
    const int passed = tally->passed;
    const int skipped = tally->skipped;
    const int failed = runs - passed - skipped;
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    const bool skips_fail = skipped > 0 && setting("NO_SKIPS");
    if (skips_fail)
        puts("NO_SKIPS is set, so a skipped test fails the run.");
    return passed > 0 && failed == 0 && !skips_fail ? EXIT_SUCCESS : EXIT_FAILURE;
}
