#include "io/file.h"
#include "support/host.h"
#include "support/random.h"
#include "support/tree.h"

#include <errno.h>

static struct lmq_io *attach_here(void)
{
    struct lmq_io *io = lmq_posix_new();
    REQUIRE(io);
    io->file_mode = 0600;
    REQUIRE(io->attach(io, ".", false) == 0);
    return io;
}

TEST(a_file_of_any_size_is_replaced_and_read_whole_or_to_a_limit)
{
    static const size_t sizes[] = {100000, 32768, 8193, 8192, 8191, 1, 0};
    static uint8_t bytes[100000];
    struct lmq_io *io = attach_here();
    struct lmq_buffer got = {0};
    random_fill(&(struct random){1}, bytes, sizeof bytes);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        const struct lmq_buffer contents = {.data = bytes, .size = sizes[i]};
        OK(lmq_file_replace(io, "file", &contents, LMQ_SYNC_MANIFEST, ERR));
        OK(lmq_file_read(io, "file", SIZE_MAX, &got, ERR));
        REQUIRE(got.size == sizes[i] && memcmp(got.data, bytes, got.size) == 0);
        OK(lmq_file_read(io, "file", 9000, &got, ERR));
        REQUIRE(got.size == (sizes[i] < 9000 ? sizes[i] : 9000));
    }
    ck_assert_uint_eq(tree_count("*"), 1);
    FAILS(LIBMQ_ECORRUPT, lmq_file_read(io, "other", SIZE_MAX, &got, ERR));
    SAYS("missing");
    lmq_buffer_free(&got);
    io->destroy(io);
}

TEST(a_replacement_that_fails_leaves_the_old_file_and_no_draft)
{
    static uint8_t bytes[1 << 20];
    struct lmq_io *io = attach_here();
    tree_write("file", "old");
    const rlim_t before = set_limit(RLIMIT_FSIZE, sizeof bytes / 2);
    FAILS(LIBMQ_EIO,
          lmq_file_replace(io, "file", &(struct lmq_buffer){.data = bytes, .size = sizeof bytes},
                           LMQ_SYNC_MANIFEST, ERR));
    set_limit(RLIMIT_FSIZE, before);
    ck_assert_int_eq(test_error.system_error, EFBIG);
    ck_assert_uint_eq(tree_count("*"), 1);
    ck_assert_int_eq(tree_bytes("file"), 3);
    io->destroy(io);
}
