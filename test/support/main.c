#include "support/test.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Only a hang takes this long, even under a sanitizer on a busy machine. */
#define TIMEOUT_S 300

static struct test *first_test;
static struct test **last_test = &first_test;
static char scratch[PATH_MAX];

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

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    return walk->level > 0 ? remove(path) : 0;
}

/* These two run in the parent, so that a test that crashes leaves nothing behind either. */
static void enter_scratch(void)
{
    ck_assert_int_eq(chdir(scratch), 0);
}

static void empty_scratch(void)
{
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Before each run of a loop test, in the child. */
static void start_empty(void)
{
    empty_scratch();
}

static Suite *suite_of(const char *file)
{
    static char names[256][64];
    static size_t count;
    const char *name = file + strlen("test/");
    snprintf(names[count], sizeof names[count], "%.*s", (int)strcspn(name, "."), name);
    return suite_create(names[count++]);
}

static SRunner *make_runner(void)
{
    SRunner *runner = srunner_create(NULL);
    Suite *suite = NULL;
    const char *file = "";
    for (const struct test *test = first_test; test; test = test->next) {
        if (strcmp(test->file, file) != 0)
            srunner_add_suite(runner, suite = suite_of(file = test->file));
        TCase *tcase = tcase_create(test->name);
        tcase_set_timeout(tcase, TIMEOUT_S);
        tcase_set_tags(tcase, file);
        tcase_add_unchecked_fixture(tcase, enter_scratch, empty_scratch);
        tcase_add_checked_fixture(tcase, start_empty, NULL);
        tcase_add_loop_test(tcase, *test->body, 0, test->runs);
        suite_add_tcase(suite, tcase);
    }
    return runner;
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
    const char *parent = getenv("TMPDIR");
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/libmq-test-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(pattern) || !realpath(pattern, scratch)) {
        perror(pattern);
        return EXIT_FAILURE;
    }
    SRunner *runner = make_runner();
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    rmdir(scratch);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
