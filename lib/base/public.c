#include "base/public.h"

#include "base/bytes.h"
#include "base/error.h"

#include <stdlib.h>

/* No struct will grow to this, so a larger `size` was left unset. */
#define MAX_SIZED_BYTES 1024

static int size_of(const void *theirs, const char *what, size_t *size, struct libmq_error *err)
{
    memcpy(size, theirs, sizeof *size);
    /* A size with room for no field would have every option ignored. */
    if (*size <= sizeof *size || *size > MAX_SIZED_BYTES || *size % sizeof(uint32_t) != 0)
        return lmq_fail(err, LIBMQ_EINVAL, "`size` is %zu%s; set it to sizeof(struct %s)", *size,
                        *size == sizeof(void *) ? ", the size of a pointer" : "", what);
    return 0;
}

int lmq_sized_read(void *ours, size_t our_size, const void *theirs, const char *what,
                   struct libmq_error *err)
{
    memset(ours, 0, our_size);
    if (theirs) {
        size_t size;
        const int rc = size_of(theirs, what, &size, err);
        if (rc != 0)
            return rc;
        for (size_t i = our_size; i < size; i++)
            if (((const uint8_t *)theirs)[i] != 0)
                return lmq_fail(err, LIBMQ_EUNSUPPORTED,
                                "struct %s sets a field that libmq " LIBMQ_VERSION " lacks", what);
        memcpy(ours, theirs, LMQ_MIN(size, our_size));
    }
    memcpy(ours, &our_size, sizeof our_size);
    return 0;
}

int lmq_sized_write(void *theirs, const void *ours, size_t our_size, const char *what,
                    struct libmq_error *err)
{
    size_t size;
    const int rc = size_of(theirs, what, &size, err);
    if (rc != 0)
        return rc;
    memset(theirs, 0, size);
    memcpy(theirs, ours, LMQ_MIN(size, our_size));
    memcpy(theirs, &size, sizeof size);
    return 0;
}

int lmq_name_check(const char *what, const char *name, int max, struct libmq_error *err)
{
    if (!name)
        return lmq_fail_null(err, what);
    if (*name && strnlen(name, (size_t)max + 1) <= (size_t)max)
        return 0;
    return lmq_fail(err, LIBMQ_EINVAL,
                    "%s is not a valid name for a %s: it must have 1 to %d bytes",
                    lmq_quote(name).text, what, max);
}

void *lmq_chain_add(struct lmq_chain *chain, size_t size, size_t spare)
{
    void *item = calloc(1, size + spare);
    if (!item) {
        chain->failed = true;
        return NULL;
    }
    memcpy(chain->last ? chain->last : (void *)&chain->first, &item, sizeof item);
    chain->last = item;
    chain->spare = (char *)item + size;
    return item;
}

const char *lmq_chain_text(struct lmq_chain *chain, const char *text)
{
    const size_t size = strlen(text) + 1;
    const char *copy = memcpy(chain->spare, text, size);
    chain->spare += size;
    return copy;
}

void lmq_chain_join(struct lmq_chain *chain, const struct lmq_chain *more)
{
    chain->failed |= more->failed;
    if (!more->first)
        return;
    memcpy(chain->last ? chain->last : (void *)&chain->first, &more->first, sizeof more->first);
    chain->last = more->last;
}

int lmq_chain_finish(struct lmq_chain *chain, int rc, void *list, struct libmq_error *err)
{
    if (rc == 0 && chain->failed)
        rc = lmq_fail_memory(err);
    if (rc == 0)
        memcpy(list, &chain->first, sizeof chain->first);
    else
        libmq_free(chain->first);
    return rc;
}

void libmq_free(void *list)
{
    while (list) {
        void *next;
        memcpy(&next, list, sizeof next);
        free(list);
        list = next;
    }
}

const char *libmq_version(void)
{
    return LIBMQ_VERSION;
}
