/* An operator, or another program, that meddles with an open store's real files. */
#include "support/host.h"
#include "support/query.h"
#include "support/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define LOCK_FILE "store/libmq.lock"

static void assert_locked(void)
{
    struct libmq_store *second;
    struct libmq_finding *findings;
    FAILS(LIBMQ_ELOCKED, libmq_open("store", NULL, &second, ERR));
    FAILS(LIBMQ_ELOCKED, libmq_repair("store", NULL, &findings, ERR));
}

/* The second run is in a sandbox that gives no thread a descriptor table of its own. */
LOOP_TEST(a_second_writer_is_refused_after_the_lock_file_was_removed, 2)
{
    if (_i)
        refuse_system_call(SYS_close_range, EPERM);
    const size_t descriptors = count_descriptors();
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    REQUIRE(unlink(LOCK_FILE) == 0);
    assert_locked();
    const pid_t child = start_child();
    if (child == 0)
        for (;;)
            pause();
    append_numbered(store, "t", 0, 0, 3, 8);
    OK(libmq_close(store, ERR));
    OK(libmq_close(open_store(LIBMQ_BACKEND_AUTO), ERR));
    kill_child(child);
    ck_assert_uint_eq(count_descriptors(), descriptors);
}

TEST(a_writer_that_locks_only_the_lock_file_is_kept_out_and_keeps_others_out)
{
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    const int fd = open(LOCK_FILE, O_RDWR);
    ck_assert(flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK);
    OK(libmq_close(store, ERR));
    REQUIRE(flock(fd, LOCK_EX | LOCK_NB) == 0);
    assert_locked();
    close(fd);
}

TEST(the_lock_keeps_none_of_the_host_s_descriptors_open)
{
    int ends[2];
    char byte;
    REQUIRE(pipe2(ends, O_NONBLOCK) == 0);
    const int high = fcntl(ends[1], F_DUPFD, 100);
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    REQUIRE(close(ends[1]) == 0 && close(high) == 0);
    ck_assert_int_eq(read(ends[0], &byte, 1), 0);
    OK(libmq_close(store, ERR));
}

static void *open_and_close(void *argument)
{
    OK(libmq_close(open_store(LIBMQ_BACKEND_AUTO), ERR));
    return argument;
}

static bool is_locked_exclusively(int fd)
{
    const bool is_locked = flock(fd, LOCK_SH | LOCK_NB) != 0;
    REQUIRE(flock(fd, LOCK_UN) == 0);
    return is_locked;
}

TEST(a_reader_that_looks_for_a_writer_does_not_keep_one_out)
{
    open_and_close(NULL);
    const int directory = open("store", O_RDONLY);
    const int file = open(LOCK_FILE, O_RDONLY);
    REQUIRE(flock(file, LOCK_SH) == 0);
    const pthread_t writer = start_thread(open_and_close, NULL);
    AWAIT(is_locked_exclusively(directory));
    close(file);
    join_thread(writer);
    close(directory);
}

TEST(a_reader_sees_past_an_open_transaction_once_its_writer_is_killed)
{
    OK(libmq_close(open_with_topic(LIBMQ_BACKEND_AUTO, 1), ERR));
    const pid_t writer = start_child();
    if (writer == 0) {
        struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
        struct libmq_producer *producer = open_producer(store);
        OK(libmq_transaction_begin(producer, NULL, ERR));
        OK(libmq_produce_wait(producer, "t", 0, TEXT_RECORD("open"), LIBMQ_FOREVER, NULL, ERR));
        append_numbered(store, "t", 0, 1, 5, 8);
        for (;;)
            pause();
    }
    struct libmq_store *reader = open_read_only();
    AWAIT(end_offset(reader, "t", 0) == 6);
    struct libmq_consumer *consumer = open_subscriber(reader, NULL, "t");
    ck_assert_int_eq(drain(consumer), 0);
    kill_child(writer);
    ck_assert_int_eq(drain(consumer), 5);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(reader, ERR));
}

/* Its partition is moved away; or it is moved, and another takes its place; or it is only moved. */
LOOP_TEST(records_are_refused_if_the_next_open_would_not_find_them, 3)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_producer *producer = open_producer(store);
    append_numbered(store, "t", 0, 0, 1, 8);
    REQUIRE(rename(_i == 0 ? "store/libmq.wal.0" : "store", "moved") == 0);
    if (_i == 1)
        REQUIRE(mkdir("store", 0700) == 0);
    if (_i < 2) {
        AWAIT(libmq_produce_wait(producer, "t", 0, TEXT_RECORD("x"), LIBMQ_FOREVER, NULL, ERR) !=
              0);
        SAYS("removed or replaced");
    }
    OK(libmq_producer_close(producer, ERR));
    FAILS(_i < 2 ? LIBMQ_EUNKNOWN : 0, libmq_close(store, ERR));
}

TEST(a_link_to_the_store_may_be_pointed_elsewhere)
{
    struct libmq_store *store;
    REQUIRE(mkdir("one", 0700) == 0 && mkdir("two", 0700) == 0 && symlink("one", "current") == 0);
    OK(libmq_open("current", NULL, &store, ERR));
    REQUIRE(unlink("current") == 0 && symlink("two", "current") == 0);
    OK(libmq_topic_create(store, "t", NULL, ERR));
    append_numbered(store, "t", 0, 0, 3, 8);
    OK(libmq_close(store, ERR));
    ck_assert(tree_has("one/t-0"));
}

/* Some FUSE file systems refuse all three. */
TEST(a_store_works_without_shared_mappings_direct_io_or_allocation)
{
    refuse_flags(SYS_mmap, 3, MAP_SHARED, ENODEV);
    refuse_flags(SYS_openat, 2, O_DIRECT, EINVAL);
    refuse_system_call(SYS_fallocate, EOPNOTSUPP);
    ck_assert(open(".", O_RDONLY | O_DIRECT) < 0 && errno == EINVAL);
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_store *second;
    append_numbered(store, "t", 0, 0, 2000, 1000);
    FAILS(LIBMQ_ELOCKED, libmq_open("store", NULL, &second, ERR));
    OK(libmq_close(store, ERR));
    store = open_store(LIBMQ_BACKEND_AUTO);
    assert_numbered(store, "t", 0, 2000);
    OK(libmq_close(store, ERR));
}
