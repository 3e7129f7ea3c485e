/* Zeroed memory straight from the kernel, for large buffers that are soon freed. malloc() would
 * keep such a buffer for each thread that has had one. A page costs nothing until it is used. */
#ifndef LMQ_BASE_PAGES_H
#define LMQ_BASE_PAGES_H

#include <stddef.h>

/* Returns NULL if there is no memory. */
void *lmq_pages_new(size_t size);

/* The same, for a buffer that is read all over before it is written. Each page would otherwise
 * fault twice. */
void *lmq_pages_new_present(size_t size);

/* Accepts NULL. */
void lmq_pages_free(void *pages, size_t size);

#endif
