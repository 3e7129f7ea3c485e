#include "base64.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

#define NO_DIGIT 0xff

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static unsigned char values[256];

static void encode_group(char *text, const unsigned char *data)
{
    const uint32_t bits = (uint32_t)data[0] << 16 | (uint32_t)data[1] << 8 | data[2];
    text[0] = digits[bits >> 18];
    text[1] = digits[bits >> 12 & 63];
    text[2] = digits[bits >> 6 & 63];
    text[3] = digits[bits & 63];
}

char *base64_encode(char *text, const unsigned char *data, size_t size)
{
    for (; size >= 3; size -= 3, data += 3, text += 4)
        encode_group(text, data);
    if (size == 0)
        return text;
    encode_group(text, (const unsigned char[]){data[0], size > 1 ? data[1] : 0, 0});
    memset(text + 1 + size, '=', 3 - size);
    return text + 4;
}

static void fill_values(void)
{
    memset(values, NO_DIGIT, sizeof values);
    for (size_t i = 0; digits[i]; i++)
        values[(unsigned char)digits[i]] = (unsigned char)i;
}

static bool decode_group(unsigned char *data, const char *text)
{
    const uint32_t a = values[(unsigned char)text[0]], b = values[(unsigned char)text[1]];
    const uint32_t c = values[(unsigned char)text[2]], d = values[(unsigned char)text[3]];
    data[0] = (unsigned char)(a << 2 | b >> 4);
    data[1] = (unsigned char)(b << 4 | c >> 2);
    data[2] = (unsigned char)(c << 6 | d);
    return (a | b | c | d) != NO_DIGIT;
}

bool base64_decode(const char *text, size_t length, unsigned char *data, size_t *size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_values);
    *size = 0;
    if (length == 0 || length % 4 != 0)
        return length == 0;

    char last[4];
    memcpy(last, text + length - sizeof last, sizeof last);
    const size_t padding = last[3] != '=' ? 0 : last[2] != '=' ? 1 : 2;
    memset(last + sizeof last - padding, digits[0], padding);
    *size = length / 4 * 3 - padding;
    for (; length > sizeof last; length -= 4, text += 4, data += 3)
        if (!decode_group(data, text))
            return false;
    return decode_group(data, last);
}
