/* What crosses the public API: sized structs and names coming in, and lists going out. */
#ifndef LMQ_BASE_PUBLIC_H
#define LMQ_BASE_PUBLIC_H

#include <libmq.h>

/* Copies a caller's struct, which starts with its size and may come from an older or newer header,
 * into ours. NULL gives zeros. `what` names the type in messages.
 *
 * A new field must start past the struct's last released size, not in its padding. */
int lmq_sized_read(void *ours, size_t our_size, const void *theirs, const char *what,
                   struct libmq_error *err);

/* Copies as much of ours as the caller's struct has room for. */
int lmq_sized_write(void *theirs, const void *ours, size_t our_size, const char *what,
                    struct libmq_error *err);

/* Checks a caller's name for something, which is any text of 1 to `max` bytes. */
int lmq_name_check(const char *what, const char *name, int max, struct libmq_error *err);

/* Builds a list for libmq_free(). An item starts with `next`, and owns the memory after it. */
struct lmq_chain {
    void *first;
    void *last;
    char *spare; /* of the last item */
    bool failed;
};

/* Adds a zeroed item with `spare` bytes behind it. Returns NULL, and remembers it, on failure. */
void *lmq_chain_add(struct lmq_chain *chain, size_t size, size_t spare);

/* Copies text into the last item's spare bytes. */
const char *lmq_chain_text(struct lmq_chain *chain, const char *text);

/* Moves the items of `more` to the end. */
void lmq_chain_join(struct lmq_chain *chain, const struct lmq_chain *more);

/* Stores the list in `*list` if `rc` is 0 and nothing failed, else frees it. Returns the code. */
int lmq_chain_finish(struct lmq_chain *chain, int rc, void *list, struct libmq_error *err);

#endif
