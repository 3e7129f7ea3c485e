/* Bindings: patterns for routing keys. A key is words with dots between them, and an empty key has
 * none. In a pattern the word "*" stands for one word, and "#" for any number. A set of patterns is
 * a buffer of them, each with its terminator. */
#ifndef LMQ_FORMAT_BINDING_H
#define LMQ_FORMAT_BINDING_H

#include "base/buffer.h"

#include <libmq.h>

/* Checks a host's patterns, and adds them to the set. */
int lmq_bindings_add(struct lmq_buffer *set, const char *const *patterns, size_t count,
                     struct libmq_error *err);

bool lmq_bindings_match(const struct lmq_buffer *set, struct libmq_bytes key);

#endif
