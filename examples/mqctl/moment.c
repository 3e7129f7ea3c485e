#include "moment.h"

#include "arguments.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DAY_SECONDS 86400
#define DUE_HEADER "libmq.at"

/* A time on the calendar. */
struct civil {
    time_t wall; /* seconds since 1970, were it UTC */
    int milliseconds;
    bool has_zone;
    int zone_seconds; /* east of UTC */
};

int64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Each take_ function moves *at past what it recognises. */

static bool take_any(const char **at, const char *characters)
{
    if (**at == '\0' || !strchr(characters, **at))
        return false;
    (*at)++;
    return true;
}

static bool take_digits(const char **at, int count, int max, int *number)
{
    *number = 0;
    for (int i = 0; i < count; i++, (*at)++) {
        if (!isdigit((unsigned char)**at))
            return false;
        *number = *number * 10 + (**at - '0');
    }
    return *number <= max;
}

/* Two digits, after a separator that the basic form of ISO 8601 leaves out. */
static bool take_field(const char **at, const char *separator, int max, int *number)
{
    take_any(at, separator);
    return take_digits(at, 2, max, number);
}

static bool has_field(const char *at)
{
    return *at == ':' || isdigit((unsigned char)*at);
}

static bool take_fraction(const char **at, int *milliseconds)
{
    const char *start = *at;
    for (int weight = 100; isdigit((unsigned char)**at); (*at)++, weight /= 10)
        *milliseconds += weight * (**at - '0');
    return *at > start;
}

static bool take_clock(const char **at, struct tm *tm, int *milliseconds)
{
    if (!take_digits(at, 2, 23, &tm->tm_hour) || !take_field(at, ":", 59, &tm->tm_min))
        return false;
    if (!has_field(*at))
        return true;
    return take_field(at, ":", 59, &tm->tm_sec) &&
           (!take_any(at, ".,") || take_fraction(at, milliseconds));
}

static bool take_zone(const char **at, int *seconds)
{
    take_any(at, " ");
    if (take_any(at, "Zz"))
        return true;
    const int sign = **at == '-' ? -1 : 1;
    int hours;
    int minutes = 0;
    if (!take_any(at, "+-") || !take_digits(at, 2, 23, &hours) ||
        (has_field(*at) && !take_field(at, ":", 59, &minutes)))
        return false;
    *seconds = sign * (hours * 3600 + minutes * 60);
    return true;
}

static bool parse_civil(const char *at, struct civil *civil)
{
    struct tm tm = {0};
    int year;
    int month;
    *civil = (struct civil){0};
    if (!take_digits(&at, 4, 9999, &year) || !take_field(&at, "-", 12, &month) ||
        !take_field(&at, "-", 31, &tm.tm_mday))
        return false;
    if (take_any(&at, "Tt ")) {
        if (!take_clock(&at, &tm, &civil->milliseconds))
            return false;
        civil->has_zone = *at != '\0';
        if (civil->has_zone && !take_zone(&at, &civil->zone_seconds))
            return false;
    }
    tm.tm_year = year - 1900;
    tm.tm_mon = month - 1;
    civil->wall = timegm(&tm);
    /* timegm() moves a day that the month lacks into another month. */
    return *at == '\0' && tm.tm_mon == month - 1;
}

static long local_zone_at(time_t moment)
{
    struct tm tm = {0};
    localtime_r(&moment, &tm);
    return tm.tm_gmtoff;
}

/* mktime() would guess where the clocks change, so try the offsets from either side of the day. */
static enum status find_local_zone(const char *text, struct civil *civil)
{
    tzset();
    const long before = local_zone_at(civil->wall - DAY_SECONDS);
    const long after = local_zone_at(civil->wall + DAY_SECONDS);
    const bool fits_before = local_zone_at(civil->wall - before) == before;
    const bool fits_after = local_zone_at(civil->wall - after) == after;
    if (!fits_before && !fits_after)
        return MISUSE("the local time \"%s\" does not exist, as the clocks skip it; add a zone, "
                      "such as Z or +01:00",
                      text);
    if (fits_before && fits_after && before != after)
        return MISUSE("the local time \"%s\" is ambiguous, as the clocks pass it twice; add a "
                      "zone, such as Z or +01:00",
                      text);
    civil->zone_seconds = (int)(fits_before ? before : after);
    return STATUS_OK;
}

/* Returns the unit in milliseconds, or 0. */
static int64_t take_unit(const char **at)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"ms", 1},      {"s", 1000},     {"m", 60000},
                 {"h", 3600000}, {"d", 86400000}, {"w", 604800000}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        const size_t size = strlen(units[i].name);
        if (strncmp(*at, units[i].name, size) == 0) {
            *at += size;
            return units[i].ms;
        }
    }
    return 0;
}

static bool parse_age(const char *at, int64_t *age_ms)
{
    *age_ms = 0;
    do {
        if (!isdigit((unsigned char)*at))
            return false;
        char *end;
        const int64_t count = strtoll(at, &end, 10);
        at = end;
        const int64_t unit_ms = take_unit(&at);
        if (unit_ms == 0 || count >= (INT64_MAX - *age_ms) / unit_ms)
            return false;
        *age_ms += count * unit_ms;
    } while (*at != '\0' && strcmp(at, " ago") != 0);
    return true;
}

/* As milliseconds, the doubtful numbers are before March 1973, in part of 1976, or after 2286. Zero
 * is the same time in every unit, and -1 is Kafka's mark for none. */
const char *moment_doubt(int64_t epoch_ms)
{
    static const struct {
        int64_t below;
        const char *doubt;
    } ranges[] = {
        {1, NULL},
        {19000000, "could be an age with no unit, or a time in 1970"},
        {21000000, "could be a date"},
        {100000000000, "looks like seconds since 1970"},
        {190000000000, NULL},
        {210000000000, "could be a date"},
        {10000000000000, NULL},
    };
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        if (epoch_ms < ranges[i].below)
            return ranges[i].doubt;
    return "has too many digits for milliseconds since 1970";
}

const char *moment_doubt_due(const struct libmq_header *headers, size_t count)
{
    const char *doubt = NULL;
    for (size_t i = 0; i < count && !doubt; i++) {
        const struct libmq_bytes name = headers[i].name;
        const struct libmq_bytes value = headers[i].value;
        char digits[24] = "";
        int64_t epoch_ms;
        /* The library refuses a value that is no number. */
        if (name.size != strlen(DUE_HEADER) || memcmp(name.data, DUE_HEADER, name.size) != 0 ||
            !value.data || value.size >= sizeof digits)
            continue;
        memcpy(digits, value.data, value.size);
        doubt = parse_number(digits, &epoch_ms) ? moment_doubt(epoch_ms) : NULL;
    }
    return doubt;
}

static enum status refuse_doubt(const char *digits, int64_t epoch_ms)
{
    const char *doubt = moment_doubt(epoch_ms);
    return doubt ? MISUSE("the time \"%s\" %s; give ISO 8601 (2025-03-01T14:30:00Z), an age with "
                          "its unit (15m) or milliseconds (1740839400000)",
                          digits, doubt)
                 : STATUS_OK;
}

enum status moment_parse(const char *text, int64_t *epoch_ms)
{
    struct civil civil;
    int64_t age_ms;
    enum status status = STATUS_OK;
    if (parse_number(text, epoch_ms))
        return refuse_doubt(text, *epoch_ms);
    if (parse_age(text, &age_ms)) {
        *epoch_ms = clock_ms(CLOCK_REALTIME) - age_ms;
    } else if (parse_civil(text, &civil)) {
        if (!civil.has_zone)
            status = find_local_zone(text, &civil);
        *epoch_ms = ((int64_t)civil.wall - civil.zone_seconds) * 1000 + civil.milliseconds;
    } else {
        return MISUSE("\"%s\" is not a time; give ISO 8601 (2025-03-01T14:30:00Z), an age (15m) "
                      "or milliseconds since 1970",
                      text);
    }
    *epoch_ms = MAX(*epoch_ms, 0); /* no record is older */
    return status;
}

enum status duration_parse(const char *flag, const char *text, int64_t *ms)
{
    if (!text || (!strchr(text, ' ') && parse_age(text, ms) && *ms > 0))
        return STATUS_OK;
    return MISUSE(
        "--%s takes a length of time with its unit, such as 500ms, 90s or 1h30m, not \"%s\"", flag,
        text);
}
