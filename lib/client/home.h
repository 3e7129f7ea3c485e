/* A store's directory. It becomes a store when its catalogue is renamed into place; whatever a
 * crash leaves before that is recognised, and made again. */
#ifndef LMQ_CLIENT_HOME_H
#define LMQ_CLIENT_HOME_H

#include "io/io.h"

#define LMQ_LOCK_NAME "libmq.lock"

/* Attaches to the directory, and unless read-only takes its lock. One that is no store, and may not
 * become one, is refused untouched. With `salvaging`, a store need not have its catalogue. */
int lmq_home_enter(struct lmq_io *io, const char *path, enum libmq_open_mode mode, bool salvaging,
                   bool *is_store, struct libmq_error *err);

/* Readies a directory that is no store yet for its first files. */
int lmq_home_found(struct lmq_io *io, struct libmq_error *err);

/* Both, for a directory that must not be a store already. */
int lmq_home_claim_empty(struct lmq_io *io, const char *path, struct libmq_error *err);

#endif
