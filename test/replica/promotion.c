/* The state of queues, transactions, groups and retention on a follower that becomes the leader.
 * Each test runs for B, which took every update, and for C, which catches up afterwards. */
#include "cleaner/removal.h"

#include "queue/private.h"
#include "replica/fixture.h"

/* Cuts A's power. Returns the new leader, inside node_enter(). */
static struct node *promote(bool one_that_caught_up)
{
    node_leave(A);
    follow(C, A);
    crash(A);
    struct node *leader = one_that_caught_up ? C : B;
    take_over(leader, 2, one_that_caught_up ? NODE_BIT(B) : NODE_BIT(C));
    node_enter(leader);
    return leader;
}

static void end(struct node *leader)
{
    node_leave(leader);
    replicas_end();
}

LOOP_TEST(delayed_failed_and_dead_jobs_keep_their_state, 2)
{
    struct libmq_worker *worker;
    const struct libmq_job *job;
    struct libmq_job *waiting;
    int64_t redriven;
    replicas_start(NULL, NULL);
    node_enter(A);
    OK(libmq_topic_create(A->store, "dead", NULL, ERR));
    OK(libmq_queue_create(A->store, "q", "t", QUEUE_OPTIONS(.dead_letter_topic = "dead"), ERR));
    struct libmq_producer *producer = open_producer(A->store);
    OK(libmq_produce(producer, "t", 0, TEXT_RECORD("rejected"), ERR));
    OK(libmq_produce(producer, "t", 0, TEXT_RECORD("failed"), ERR));
    OK(libmq_produce(producer, "t", 0,
                     &(struct libmq_record){.value = bytes_of("delayed"),
                                            .options = RECORD_OPTIONS(.delay_ms = HOUR_MS)},
                     ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_worker_open(A->store, "q", NULL, &worker, ERR));
    OK(libmq_claim(worker, 1000, &job, ERR));
    OK(libmq_job_reject(worker, job, "bad", ERR));
    OK(libmq_claim(worker, 1000, &job, ERR));
    OK(libmq_job_fail(worker, job, HOUR_MS / 2, "later", ERR));
    FAILS(LIBMQ_ETIMEDOUT, libmq_claim(worker, 1000, &job, ERR));
    OK(libmq_worker_close(worker, ERR));
    OK(libmq_queue_control(A->store, "q", LIBMQ_QUEUE_PAUSE, NULL, ERR));

    struct node *leader = promote(_i);
    const struct libmq_queue_info info = queue_info(leader->store, "q");
    ck_assert(info.paused && info.ready == 0 && info.delayed == 2 && info.dead_lettered == 1);
    struct libmq_consumer *letters = open_subscriber(leader->store, NULL, "dead");
    ck_assert_int_eq(drain(letters), 1);
    OK(libmq_consumer_close(letters, ERR));
    OK(libmq_queue_peek(leader->store, "q", LIBMQ_JOB_DELAYED, 1, &waiting, ERR));
    ck_assert(bytes_are(waiting->message->value, "failed") && waiting->attempts == 1);
    ck_assert_str_eq(waiting->reason, "later");
    libmq_free(waiting);
    OK(libmq_queue_control(leader->store, "q", LIBMQ_QUEUE_RESUME, NULL, ERR));
    OK(libmq_queue_redrive(leader->store, "q", &redriven, ERR));
    ck_assert_int_eq(redriven, 1);
    OK(libmq_worker_open(leader->store, "q", NULL, &worker, ERR));
    OK(libmq_claim(worker, 1000, &job, ERR));
    ck_assert(bytes_are(job->message->value, "rejected"));
    OK(libmq_job_ack(worker, job, ERR));
    FAILS(LIBMQ_ETIMEDOUT, libmq_claim(worker, 1000, &job, ERR));
    OK(libmq_worker_close(worker, ERR));
    end(leader);
}

LOOP_TEST(delayed_jobs_that_were_paged_out_run_once_on_the_next_leader, 2)
{
    const uint64_t count = 100;
    struct libmq_worker *worker;
    const struct libmq_job *job;
    replicas_start(NULL, NULL);
    node_enter(A);
    OK(libmq_queue_create(A->store, "q", "t", NULL, ERR));
    struct lmq_queue *queue = lmq_table_find(&lmq_store_queues(A->store)->by_name, "q");
    queue->paging.least_bytes = queue->paging.most_bytes = INT64_C(10) * LMQ_LEAST_WEIGHT;
    struct libmq_producer *producer = open_producer(A->store);
    for (uint64_t number = 0; number < count; number++) {
        uint8_t value[8];
        numbered_value(number, value, sizeof value);
        OK(libmq_produce(producer, "t", 0,
                         &(struct libmq_record){.value = {value, sizeof value},
                                                .options = RECORD_OPTIONS(.delay_ms = 60000)},
                         ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_worker_open(A->store, "q", NULL, &worker, ERR));
    FAILS(LIBMQ_ETIMEDOUT, libmq_claim(worker, 1000, &job, ERR));
    OK(libmq_worker_close(worker, ERR));
    ck_assert_int_gt(queue->buckets.job_count, 80);

    struct node *leader = promote(_i);
    OK(libmq_worker_open(leader->store, "q", NULL, &worker, ERR));
    for (uint64_t number = 0; number < count; number++) {
        OK(libmq_claim(worker, 70000, &job, ERR));
        ck_assert_uint_eq(number_of(job->message->value), number);
        OK(libmq_job_ack(worker, job, ERR));
    }
    FAILS(LIBMQ_ETIMEDOUT, libmq_claim(worker, 1000, &job, ERR));
    OK(libmq_worker_close(worker, ERR));
    end(leader);
}

LOOP_TEST(a_prepared_transaction_waits_and_then_commits_its_records_and_offsets, 2)
{
    struct libmq_producer *producer;
    const struct libmq_message *message;
    replicas_start(NULL, NULL);
    node_enter(A);
    OK(libmq_producer_open(A->store, PRODUCER_OPTIONS(.name = "p"), &producer, ERR));
    OK(libmq_transaction_begin(producer, NULL, ERR));
    OK(libmq_produce(producer, "t", 0, TEXT_RECORD("prepared"), ERR));
    OK(libmq_transaction_add_group_offsets(producer, "g", &(struct libmq_offset){"t", 0, 0, "mine"},
                                           1, ERR));
    OK(libmq_transaction_prepare(producer, "label", ERR));
    OK(libmq_producer_close(producer, ERR));

    struct node *leader = promote(_i);
    struct libmq_consumer *consumer = open_subscriber(leader->store, NULL, "t");
    FAILS(LIBMQ_ETIMEDOUT, libmq_poll(consumer, 100, &message, ERR));
    OK(libmq_transaction_resolve(leader->store, "label", true, ERR));
    ck_assert(bytes_are(next_message(consumer)->value, "prepared"));
    ck_assert_int_eq(commit_of(leader->store, "g", 0).offset, 0);
    OK(libmq_consumer_close(consumer, ERR));
    end(leader);
}

LOOP_TEST(a_groups_next_member_goes_on_from_its_commit, 2)
{
    replicas_start(NULL, NULL);
    append_to(A, 5, 100);
    node_enter(A);
    struct libmq_consumer *consumer = open_subscriber(A->store, "g", "t");
    next_message(consumer);
    next_message(consumer);
    OK(libmq_commit(consumer, ERR));
    next_message(consumer);
    OK(libmq_consumer_close(consumer, ERR));

    struct node *leader = promote(_i);
    consumer = open_subscriber(leader->store, "g", "t");
    ck_assert_int_eq(next_message(consumer)->offset, 2);
    OK(libmq_commit(consumer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    ck_assert_int_eq(commit_of(leader->store, "g", 0).offset, 3);
    end(leader);
}

LOOP_TEST(retention_removes_on_every_replica_and_goes_on_under_the_new_leader, 2)
{
    replicas_start(NULL, TOPIC_OPTIONS(.retention_ms = 2000));
    append_to(A, 5, 100);
    cluster_run(&replicas, 6000);
    ck_assert_int_eq(start_of(B->store), 5);
    append_to(A, 3, 100);
    node_enter(A);

    struct node *leader = promote(_i);
    assert_range(leader->store, 5, 8);
    node_leave(leader);
    cluster_run(&replicas, 6000);
    ck_assert_int_eq(start_of(B->store), 8);
    ck_assert_int_eq(start_of(C->store), 8);
    replicas_end();
}
