#include "queue/fixture.h"

#include "support/shortage.h"

RESTART_TEST(settings_are_kept_changed_and_compared)
{
    static const char *const bindings[] = {"a.*", ""};
    struct libmq_queue_info *list;
    fixture_open(NULL, QUEUE_OPTIONS(.bindings = bindings, .binding_count = 2,
                                     .dead_letter_topic = "dead", .ordered = true));
    OK(libmq_queue_create(store, "a \"name\"/\n", "dead", QUEUE_OPTIONS(.backoff_ms = HOUR_MS),
                          ERR));
    OK(libmq_queue_alter(store, "q", QUEUE_OPTIONS(.lease_ms = 5, .dead_letter_topic = ""), ERR));
    restart(_i);
    OK(libmq_queue_list(store, &list, ERR));
    ck_assert_str_eq(list->name, "a \"name\"/\n");
    ck_assert_str_eq(list->options->bindings[0], "#");
    ck_assert_int_eq(list->options->max_backoff_ms, HOUR_MS);
    const struct libmq_queue_options *options = list->next->options;
    ck_assert(options->lease_ms == 5 && options->max_attempts == 5 && options->ordered &&
              !list->next->next);
    ck_assert(options->binding_count == 2 && !*options->bindings[1] &&
              !*options->dead_letter_topic);
    OK(libmq_queue_ensure(store, "q", "t", options, ERR));
    libmq_free(list);
    OK(libmq_queue_ensure(store, "q", "t", NULL, ERR));
    FAILS(LIBMQ_EEXIST, libmq_queue_ensure(store, "q", "t", QUEUE_OPTIONS(.lease_ms = 6), ERR));
    SAYS("differs in `lease_ms`");
    FAILS(LIBMQ_EEXIST,
          libmq_queue_ensure(store, "q", "t",
                             QUEUE_OPTIONS(.bindings = bindings, .binding_count = 1), ERR));
    FAILS(LIBMQ_EEXIST, libmq_queue_ensure(store, "q", "dead", NULL, ERR));
    FAILS(LIBMQ_EEXIST, libmq_queue_create(store, "q", "t", NULL, ERR));
    FAILS(LIBMQ_EINVAL, libmq_queue_alter(store, "q", QUEUE_OPTIONS(.catch_all = true), ERR));
    SAYS("`catch_all` is fixed");
    fixture_close();
}

TEST(what_cannot_work_is_refused_by_name)
{
    struct libmq_worker *other;
    fixture_open(NULL, NULL);
    OK(libmq_topic_create(store, "m", TOPIC_OPTIONS(.durability = LIBMQ_MEMORY), ERR));
    const struct {
        const char *name;
        const char *topic;
        const struct libmq_queue_options *options;
        int code;
        const char *says;
    } cases[] = {
        {"", "t", NULL, LIBMQ_EINVAL, "not a valid name"},
        {"x", NULL, NULL, LIBMQ_EINVAL, "`topic` is NULL"},
        {"x", "none", NULL, LIBMQ_ENOTOPIC, "no topic \"none\""},
        {"x", "m", NULL, LIBMQ_EINVAL, "is in memory"},
        {"x", "t", QUEUE_OPTIONS(.dead_letter_topic = "m"), LIBMQ_EINVAL, "is in memory"},
        {"x", "t", QUEUE_OPTIONS(.dead_letter_topic = "t"), LIBMQ_EINVAL, "own topic"},
        {"x", "t", QUEUE_OPTIONS(.dead_letter_topic = "none"), LIBMQ_ENOTOPIC, "create it first"},
        {"x", "t", QUEUE_OPTIONS(.max_attempts = -2), LIBMQ_EINVAL, "`max_attempts`"},
        {"x", "t", QUEUE_OPTIONS(.max_backoff_ms = 10), LIBMQ_EINVAL, "less than `backoff_ms`"},
        {"x", "t", QUEUE_OPTIONS(.binding_count = 1), LIBMQ_EINVAL, "`bindings` is NULL"},
        {"x", "t", QUEUE_OPTIONS(.bindings = (const char *[]){"a"}), LIBMQ_EINVAL,
         "`binding_count` is 0"},
    };
    for (size_t i = 0; i < LMQ_COUNT(cases); i++) {
        FAILS(cases[i].code,
              libmq_queue_create(store, cases[i].name, cases[i].topic, cases[i].options, ERR));
        SAYS(cases[i].says);
    }
    FAILS(LIBMQ_ENOQUEUE, libmq_worker_open(store, "x", NULL, &other, ERR));
    FAILS(LIBMQ_ENOQUEUE, libmq_queue_alter(store, "x", NULL, ERR));
    FAILS(LIBMQ_ENOQUEUE, libmq_queue_delete(store, "x", ERR));
    fixture_close();
}

RESTART_TEST(it_starts_at_the_earliest_record_or_the_end_and_follows_new_partitions)
{
    fixture_open(NULL, NULL);
    put(producer, "t", "old");
    OK(libmq_queue_create(store, "early", "t", NULL, ERR));
    OK(libmq_queue_create(store, "late", "t", QUEUE_OPTIONS(.start_at_end = true), ERR));
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2), ERR));
    OK(libmq_produce_wait(producer, "t", 1, TEXT_RECORD("new"), LIBMQ_FOREVER, NULL, ERR));
    ck_assert_str_eq(work_off("q"), "old new");
    restart(_i);
    ck_assert_str_eq(work_off("early"), "old new");
    ck_assert_str_eq(work_off("late"), "new");
    fixture_close();
}

LOOP_TEST(a_deleted_queue_leaves_nothing_behind, 2)
{
    fixture_open(NULL, NULL);
    for (int i = 0; i < 50; i++)
        SEND("later", .delay_ms = HOUR_MS);
    put(producer, "t", "a");
    const struct libmq_job *job = claim_word("a");
    OK(_i ? libmq_topic_delete(store, "t", ERR) : libmq_queue_delete(store, "q", ERR));
    FAILS(LIBMQ_ENOQUEUE, libmq_job_ack(worker, job, ERR));
    FAILS(LIBMQ_ENOQUEUE, libmq_claim(worker, 0, &job, ERR));
    ck_assert_int_eq(records_in_journal(), 0);
    OK(libmq_queue_create(store, "q", "dead", NULL, ERR));
    restart(BY_POWER_CUT);
    COUNTS(0, 0, 0, 0);
    fixture_close();
}

TEST(a_read_only_store_counts_and_peeks_beside_the_writer)
{
    struct libmq_store *reader;
    struct libmq_worker *other;
    fixture_open(NULL, NULL);
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &reader, ERR));
    put(producer, "t", "dead out");
    OK(libmq_job_reject(worker, claim_word("dead"), NULL, ERR));
    claim_word("out");
    SEND("later", .delay_ms = HOUR_MS);
    SEND("new", .id = "1");
    SEND("copy", .id = "1");
    for (int i = 0; i < 2; i++)
        ck_assert_str_eq(counts_of(reader), "1 1 1 1");
    ck_assert_str_eq(peek_words(reader, LIBMQ_JOB_READY), "new");
    ck_assert_str_eq(peek_words(reader, LIBMQ_JOB_DEAD), "dead");
    ck_assert_str_eq(work_off("q"), "new");
    ck_assert_str_eq(counts_of(reader), "0 1 1 1");
    ck_assert_int_eq(metric_sum(reader, "queue_completed_jobs"), 1);
    FAILS(LIBMQ_EREADONLY, libmq_worker_open(reader, "q", NULL, &other, ERR));
    FAILS(LIBMQ_EREADONLY, libmq_queue_redrive(reader, "q", NULL, ERR));
    OK(libmq_close(reader, ERR));
    fixture_close();
}

/* A call that fails is made again, so the outcome must be the same. */
#define PERSIST(call)                                                                              \
    while ((call) != 0)                                                                            \
    REQUIRE(strstr(test_error.message, "memory"))

static void work_in_spite_of_shortage(void)
{
    const struct libmq_job *job;
    struct libmq_job *jobs;
    PERSIST(libmq_queue_ensure(store, "rest", "t", QUEUE_OPTIONS(.catch_all = true), ERR));
    PERSIST(libmq_queue_peek(store, "q", LIBMQ_JOB_READY, 5, &jobs, ERR));
    libmq_free(jobs);
    for (int i = 0; i < 3; i++) {
        PERSIST(libmq_claim(worker, 0, &job, ERR));
        OK(i ? libmq_job_ack_async(worker, job, ERR) : libmq_job_reject(worker, job, "no", ERR));
    }
    PERSIST(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR));
    sim_run(store, 12000);
}

TEST(a_shortage_of_memory_at_any_point_loses_no_job)
{
    long successes = 0;
    for (bool has_struck = true; has_struck; successes++) {
        test_context("allocation %ld", successes);
        fixture_open(TOPIC_OPTIONS(.retention_committed = LIBMQ_ON),
                     QUEUE_OPTIONS(.ordered = true, .dead_letter_topic = "dead"));
        SEND("k=1", .id = "1");
        SEND("k=1", .id = "1");
        SEND("later", .delay_ms = HOUR_MS);
        put(producer, "t", "k=2 k=3");
        shortage_arm(SHORTAGE_OF_MEMORY, successes);
        work_in_spite_of_shortage();
        has_struck = shortage_disarm(SHORTAGE_OF_MEMORY);
        restart(BY_KILL);
        sim_run(store, HOUR_MS);
        ck_assert_str_eq(work_off("q"), "later");
        HOLDS(store, "dead", "k=1");
        fixture_close();
    }
    ck_assert_int_gt(successes, 50);
}
