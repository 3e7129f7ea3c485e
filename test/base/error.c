#include "base/error.h"
#include "support/test.h"

#include <errno.h>
#include <limits.h>

TEST(each_code_has_a_description_of_its_own)
{
    for (int code = 0; code >= LIBMQ_ENOTOWNER; code--)
        for (int other = code - 1; other >= LIBMQ_ENOTOWNER - 1; other--)
            REQUIRE(strcmp(libmq_strerror(code), libmq_strerror(other)) != 0);
    ck_assert_str_eq(libmq_strerror(1), "unknown error code");
    ck_assert_str_eq(libmq_strerror(INT_MIN), "unknown error code");
}

TEST(a_system_error_keeps_its_errno_and_gains_context)
{
    FAILS(LIBMQ_ENOSPC, lmq_fail_system(ERR, EDQUOT, "cannot write %s", "x"));
    lmq_error_prefix(ERR, "topic %d", 7);
    ck_assert_int_eq(test_error.system_error, EDQUOT);
    SAYS("topic 7: cannot write x: ");
    SAYS(strerror(EDQUOT));
}

TEST(an_error_keeps_nothing_of_the_one_before)
{
    FAILS(LIBMQ_EIO, lmq_fail_system(ERR, EPERM, "first"));
    lmq_error_place(ERR, "t", 3);
    lmq_error_range(ERR, 1, 2);
    lmq_error_set(ERR, LIBMQ_EINVAL, "second");
    ck_assert(test_error.system_error == 0 && test_error.partition == -1 && !test_error.topic[0]);
    ck_assert_int_eq(test_error.first_offset, LIBMQ_OFFSET_NONE);
    ck_assert_int_eq(test_error.end_offset, LIBMQ_OFFSET_NONE);
}

TEST(a_long_message_is_cut_to_fit)
{
    FAILS(LIBMQ_EIO, lmq_fail_system(ERR, EIO, "%2000s", ""));
    lmq_error_prefix(ERR, "%2000s", "");
    ck_assert_uint_eq(strlen(test_error.message), sizeof test_error.message - 1);
}

TEST(quoted_text_is_one_short_line_of_whole_characters)
{
    const struct lmq_quoted escaped = lmq_quote("a\n\x7f");
    ck_assert_str_eq(escaped.text, "\"a\\x0a\\x7f\"");
    for (size_t lead = 0; lead < 3; lead++) {
        char text[1000] = {0};
        memset(text, 'x', lead);
        for (size_t at = lead; at < 900; at += 3)
            memcpy(text + at, "\xe2\x82\xac", 4);
        const struct lmq_quoted cut = lmq_quote(text);
        ck_assert_ptr_nonnull(strstr(cut.text, "\xe2\x82\xac...\""));
    }
}
