#include "base/public.h"
#include "base/bytes.h"
#include "support/shortage.h"
#include "support/test.h"

/* One struct, as three releases would have it. */
struct older {
    size_t size;
    int64_t a;
};

struct current {
    size_t size;
    int64_t a, b;
};

struct newer {
    size_t size;
    int64_t a, b, c;
};

TEST(a_missing_or_older_struct_reads_as_zeros)
{
    struct current ours = {1, 1, 1};
    OK(lmq_sized_read(&ours, sizeof ours, NULL, "thing", ERR));
    ck_assert(ours.size == sizeof ours && ours.a == 0 && ours.b == 0);
    ours.b = 1;
    OK(lmq_sized_read(&ours, sizeof ours, &(struct older){sizeof(struct older), 5}, "thing", ERR));
    ck_assert(ours.size == sizeof ours && ours.a == 5 && ours.b == 0);
}

TEST(a_newer_struct_is_taken_unless_it_uses_a_new_field)
{
    struct current ours;
    struct newer theirs = {sizeof theirs, 5, 6, 0};
    OK(lmq_sized_read(&ours, sizeof ours, &theirs, "thing", ERR));
    ck_assert(ours.size == sizeof ours && ours.a == 5 && ours.b == 6);
    theirs.c = INT64_MIN;
    FAILS(LIBMQ_EUNSUPPORTED, lmq_sized_read(&ours, sizeof ours, &theirs, "thing", ERR));
    SAYS("struct thing");
}

TEST(a_size_that_is_unset_or_that_of_a_pointer_is_refused)
{
    static const size_t sizes[] = {0, 1, sizeof(void *), sizeof(size_t) + 1, 4096, SIZE_MAX};
    for (size_t i = 0; i < LMQ_COUNT(sizes); i++) {
        struct current ours = {0};
        struct current theirs = {.size = sizes[i]};
        FAILS(LIBMQ_EINVAL, lmq_sized_write(&theirs, &ours, sizeof ours, "thing", ERR));
        FAILS(LIBMQ_EINVAL, lmq_sized_read(&ours, sizeof ours, &theirs, "thing", ERR));
        SAYS("sizeof(struct thing)");
    }
}

TEST(a_struct_is_filled_as_far_as_its_size_says)
{
    const struct current ours = {sizeof ours, 5, 6};
    struct newer theirs = {sizeof(struct older), -1, -1, -1};
    OK(lmq_sized_write(&theirs, &ours, sizeof ours, "thing", ERR));
    ck_assert(theirs.size == sizeof(struct older) && theirs.a == 5 && theirs.b == -1);
    theirs.size = sizeof theirs;
    OK(lmq_sized_write(&theirs, &ours, sizeof ours, "thing", ERR));
    ck_assert(theirs.size == sizeof theirs && theirs.b == 6 && theirs.c == 0);
}

static int list_two_groups(struct libmq_group_info **list)
{
    struct lmq_chain chain = {0};
    for (int i = 0; i < 2; i++) {
        struct libmq_group_info *item = lmq_chain_add(&chain, sizeof *item, sizeof "one");
        if (item)
            item->name = lmq_chain_text(&chain, i == 0 ? "one" : "two");
    }
    return lmq_chain_finish(&chain, 0, list, ERR);
}

TEST(a_list_is_handed_out_whole_or_not_at_all)
{
    struct libmq_group_info *list = NULL;
    shortage_arm(SHORTAGE_OF_MEMORY, 1);
    FAILS(LIBMQ_ENOMEM, list_two_groups(&list));
    ck_assert_ptr_null(list);
    OK(list_two_groups(&list));
    ck_assert_str_eq(list->name, "one");
    ck_assert_str_eq(list->next->name, "two");
    ck_assert_ptr_null(list->next->next);
    libmq_free(list);
}

TEST(the_library_has_the_version_of_its_header)
{
    ck_assert_str_eq(libmq_version(), LIBMQ_VERSION);
}
