#include "format/binding.h"

#include "base/error.h"

#include <string.h>

/* Words that are yet to be taken. `at` is NULL after the last. */
struct words {
    const char *at;
    const char *end;
};

static struct words words_of(struct libmq_bytes text)
{
    const char *at = text.size > 0 ? text.data : NULL;
    return (struct words){at, at ? at + text.size : NULL};
}

static struct libmq_bytes take_word(struct words *words)
{
    const char *dot = memchr(words->at, '.', (size_t)(words->end - words->at));
    const struct libmq_bytes word = {words->at, (size_t)((dot ? dot : words->end) - words->at)};
    words->at = dot ? dot + 1 : NULL;
    return word;
}

static bool is_sign(struct libmq_bytes word, char sign)
{
    return word.size == 1 && *(const char *)word.data == sign;
}

static bool stands_for(struct libmq_bytes wanted, struct libmq_bytes word)
{
    return is_sign(wanted, '*') ||
           (wanted.size == word.size && memcmp(wanted.data, word.data, word.size) == 0);
}

/* Only the latest "#" need ever take more words, so no pattern makes this exponential. */
static bool matches(struct words pattern, struct words key)
{
    struct words after_hash = {0};
    struct words untaken = {0};
    while (pattern.at || key.at) {
        const struct libmq_bytes wanted =
            pattern.at ? take_word(&pattern) : (struct libmq_bytes){NULL, 0};
        if (is_sign(wanted, '#')) {
            if (!pattern.at)
                return true;
            after_hash = pattern;
            untaken = key;
        } else if (!wanted.data || !key.at || !stands_for(wanted, take_word(&key))) {
            if (!untaken.at)
                return false;
            take_word(&untaken);
            pattern = after_hash;
            key = untaken;
        }
    }
    return true;
}

bool lmq_bindings_match(const struct lmq_buffer *set, struct libmq_bytes key)
{
    for (size_t at = 0, size; at < set->size; at += size + 1) {
        const char *pattern = (const char *)set->data + at;
        size = strlen(pattern);
        if (matches(words_of((struct libmq_bytes){pattern, size}), words_of(key)))
            return true;
    }
    return false;
}

static int check(const char *pattern, struct libmq_error *err)
{
    if (!pattern)
        return lmq_fail(err, LIBMQ_EINVAL, "a binding is NULL");
    const size_t size = strnlen(pattern, LIBMQ_MAX_JOB_TEXT + 1);
    if (size > LIBMQ_MAX_JOB_TEXT)
        return lmq_fail(err, LIBMQ_ETOOBIG, "a binding has at most %d bytes", LIBMQ_MAX_JOB_TEXT);
    /* Whoever writes "orders*" does not mean a key with a star in it. */
    for (struct words words = words_of((struct libmq_bytes){pattern, size}); words.at;) {
        const struct libmq_bytes word = take_word(&words);
        if (word.size > 1 &&
            (memchr(word.data, '*', word.size) || memchr(word.data, '#', word.size)))
            return lmq_fail(err, LIBMQ_EINVAL,
                            "in binding %s, * and # must be whole words, as in \"orders.*\"",
                            lmq_quote(pattern).text);
    }
    return 0;
}

int lmq_bindings_add(struct lmq_buffer *set, const char *const *patterns, size_t count,
                     struct libmq_error *err)
{
    if (count > LIBMQ_MAX_BINDINGS)
        return lmq_fail(err, LIBMQ_ETOOBIG, "there may be at most %d bindings", LIBMQ_MAX_BINDINGS);
    if (count > 0 && !patterns)
        return lmq_fail_null(err, "bindings");
    for (size_t i = 0; i < count; i++) {
        const int rc = check(patterns[i], err);
        if (rc != 0)
            return rc;
        lmq_put(set, patterns[i], strlen(patterns[i]) + 1);
    }
    return set->failed ? lmq_fail_memory(err) : 0;
}
