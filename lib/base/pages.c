#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Below this, the system calls would cost more than the memory is worth. */
#define LEAST_MAPPED_BYTES ((size_t)1 << 20)

static void *allocate(size_t size, int flags)
{
    if (size < LEAST_MAPPED_BYTES)
        return calloc(1, size);
    void *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *lmq_pages_new(size_t size)
{
    return allocate(size, 0);
}

void *lmq_pages_new_present(size_t size)
{
    return allocate(size, MAP_POPULATE);
}

void lmq_pages_free(void *pages, size_t size)
{
    if (size < LEAST_MAPPED_BYTES)
        free(pages);
    else if (pages)
        munmap(pages, size);
}
