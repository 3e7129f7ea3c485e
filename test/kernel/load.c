#include "kernel/load.h"

#include "support/random.h"

#include <stdio.h>
#include <stdlib.h>

const char *const kind_names[KINDS] = {"durable", "buffered", "commit"};

size_t value_at(int32_t partition, int64_t offset, uint8_t value[MAX_VALUE_BYTES])
{
    const uint64_t number = (uint64_t)(offset * PARTITIONS + partition);
    const size_t size = 8 + (size_t)random_below(&(struct random){number}, MAX_VALUE_BYTES - 8);
    numbered_value(number, value, size);
    return size;
}

void test_abort(const char *report)
{
    fprintf(stderr, "%s\n", report);
    exit(EXIT_FAILURE);
}
