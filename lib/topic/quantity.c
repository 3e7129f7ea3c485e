#include "topic/quantity.h"

#include "base/bytes.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#define BLANKS " \t\r\n"
#define DAY_MS INT64_C(86400000)

struct unit {
    const char *name;
    int64_t size;
    enum lmq_dimension dimension;
    bool for_output; /* these come in rising order */
};

static const struct unit units[] = {
    {"", 1, LMQ_BYTES, true},
    {"KiB", LMQ_KIB, LMQ_BYTES, true},
    {"MiB", LMQ_MIB, LMQ_BYTES, true},
    {"GiB", LMQ_GIB, LMQ_BYTES, true},
    {"TiB", LMQ_GIB << 10, LMQ_BYTES, true},
    {"B", 1, LMQ_BYTES, false},
    {"kB", 1000, LMQ_BYTES, false},
    {"MB", 1000000, LMQ_BYTES, false},
    {"GB", 1000000000, LMQ_BYTES, false},
    {"TB", 1000000000000, LMQ_BYTES, false},
    {"ms", 1, LMQ_MILLISECONDS, true},
    {"s", 1000, LMQ_MILLISECONDS, true},
    {"m", 60000, LMQ_MILLISECONDS, true},
    {"h", 3600000, LMQ_MILLISECONDS, true},
    {"d", DAY_MS, LMQ_MILLISECONDS, true},
    {"", 1, LMQ_MILLISECONDS, false},
    {"min", 60000, LMQ_MILLISECONDS, false},
    {"w", 7 * DAY_MS, LMQ_MILLISECONDS, false},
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
