#include "format/binding.h"

#include "base/bytes.h"
#include "support/store.h"

static bool matches(const char *pattern, const char *key)
{
    struct lmq_buffer set = {0};
    OK(lmq_bindings_add(&set, &pattern, 1, ERR));
    const bool result = lmq_bindings_match(&set, bytes_of(key));
    lmq_buffer_free(&set);
    return result;
}

TEST(a_star_is_one_word_and_a_hash_any_number)
{
    static const struct {
        const char *pattern;
        const char *key;
        bool matches;
    } cases[] = {
        {"a", "a", true},
        {"a", "ab", false},
        {"a", "a.", false},
        {"a", "", false},
        {"", "", true},
        {"", "a", false},
        {"*", "a", true},
        {"*", "", false},
        {"*", "a.b", false},
        {"*.*", ".", true},
        {"a.*.c", "a..c", true},
        {"a.*.c", "a.c", false},
        {"#", "", true},
        {"#", "a.b", true},
        {"a.#", "a", true},
        {"a.#", "ab", false},
        {"#.z", "z", true},
        {"#.z", "z.y.z", true},
        {"#.z", "z.y", false},
        {"#.#", "", true},
        {"#.*", "", false},
        {"a.#.b.c", "a.b.b.c", true},
        {"a.#.b.#.c", "a.x.b.y.b.c", true},
        {"a.#.b.*", "a.b", false},
        {"#.*.#", "a", true},
    };
    for (size_t i = 0; i < LMQ_COUNT(cases); i++)
        ck_assert_msg(matches(cases[i].pattern, cases[i].key) == cases[i].matches,
                      "\"%s\" on \"%s\"", cases[i].pattern, cases[i].key);
}

TEST(many_hashes_on_a_long_key_come_to_an_end)
{
    static char key[20000];
    char pattern[LIBMQ_MAX_JOB_TEXT + 1] = {0};
    for (size_t i = 0; i < sizeof key - 1; i++)
        key[i] = "a."[i % 2];
    for (size_t i = 0; i < 200; i++)
        pattern[i] = "#.a."[i % 4];
    pattern[200] = 'b';
    ck_assert(!matches(pattern, key));
    key[sizeof key - 2] = 'b';
    ck_assert(matches(pattern, key));
}
