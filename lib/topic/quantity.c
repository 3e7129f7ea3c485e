#include "topic/quantity.h"

#include "base/bytes.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#define BLANKS " \t\r\n"
#define DAY_MS INT64_C(86400000)

struct unit {
    const char *name;
    enum lmq_dimension dimension;
    int64_t size;
    bool for_output; /* these come in rising order */
};

static const struct unit units[] = {
    {"", LMQ_BYTES, 1, true},
    {"KiB", LMQ_BYTES, LMQ_KIB, true},
    {"MiB", LMQ_BYTES, LMQ_MIB, true},
    {"GiB", LMQ_BYTES, LMQ_GIB, true},
    {"TiB", LMQ_BYTES, LMQ_GIB << 10, true},
    {"B", LMQ_BYTES, 1, false},
    {"kB", LMQ_BYTES, 1000, false},
    {"MB", LMQ_BYTES, 1000000, false},
    {"GB", LMQ_BYTES, 1000000000, false},
    {"TB", LMQ_BYTES, 1000000000000, false},
    {"ms", LMQ_MILLISECONDS, 1, true},
    {"s", LMQ_MILLISECONDS, 1000, true},
    {"m", LMQ_MILLISECONDS, 60000, true},
    {"h", LMQ_MILLISECONDS, 3600000, true},
    {"d", LMQ_MILLISECONDS, DAY_MS, true},
    {"", LMQ_MILLISECONDS, 1, false},
    {"min", LMQ_MILLISECONDS, 60000, false},
    {"w", LMQ_MILLISECONDS, 7 * DAY_MS, false},
};

/* Case is ignored in ASCII, whatever the locale; but "M" might mean months. */
static bool is_named(const struct unit *unit, const char *text, size_t length)
{
    if (strlen(unit->name) != length || (length == 1 && *text == 'M'))
        return false;
    for (size_t i = 0; i < length; i++)
        if ((text[i] | 0x20) != (unit->name[i] | 0x20))
            return false;
    return true;
}

static const struct unit *find_unit(const char *text, enum lmq_dimension dimension)
{
    text += strspn(text, BLANKS);
    const size_t length = strcspn(text, BLANKS);
    if (text[length + strspn(text + length, BLANKS)] != '\0')
        return NULL;
    for (size_t i = 0; i < LMQ_COUNT(units); i++)
        if (units[i].dimension == dimension && is_named(&units[i], text, length))
            return &units[i];
    return NULL;
}

const char *lmq_quantity_parse(const char *text, enum lmq_dimension dimension, int64_t *value)
{
    int64_t digits = 0;
    int64_t divisor = 0; /* until the decimal point */
    bool overflow = false;
    text += strspn(text, BLANKS);
    if (*text < '0' || *text > '9')
        return "it must start with a number that is not negative";
    for (; (*text >= '0' && *text <= '9') || (*text == '.' && divisor == 0); text++) {
        if (*text == '.')
            divisor = 1;
        else
            overflow |= __builtin_mul_overflow(divisor, 10, &divisor) ||
                        __builtin_mul_overflow(digits, 10, &digits) ||
                        __builtin_add_overflow(digits, *text - '0', &digits);
    }
    const struct unit *unit = find_unit(text, dimension);
    if (!unit)
        return dimension == LMQ_BYTES ? "the units are B, KiB, MiB, GiB, TiB, kB, MB, GB and TB"
                                      : "the units are ms, s, m, h, d and w";
    if (overflow || __builtin_mul_overflow(digits, unit->size, &digits))
        return "it is too large";
    /* "1.000" is a thousand to many, so a fraction needs a unit. */
    if (divisor > 0 && (unit->size == 1 || digits % divisor != 0))
        return dimension == LMQ_BYTES ? "it is not a whole number of bytes"
                                      : "it is not a whole number of milliseconds";
    *value = divisor > 0 ? digits / divisor : digits;
    return NULL;
}

void lmq_quantity_format(int64_t value, enum lmq_dimension dimension, char *text, size_t capacity)
{
    for (size_t i = 0; i < LMQ_COUNT(units); i++)
        if (units[i].dimension == dimension && units[i].for_output && value % units[i].size == 0 &&
            (value != 0 || units[i].size == 1))
            snprintf(text, capacity, "%" PRId64 "%s", value / units[i].size, units[i].name);
}
