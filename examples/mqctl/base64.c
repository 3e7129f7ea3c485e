#include "base64.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const unsigned char *data, size_t size)
{
    char *text = malloc((size + 2) / 3 * 4 + 1);
    if (!text)
        return NULL;
    size_t length = 0;
    for (size_t at = 0; at < size; at += 3) {
        const size_t count = MIN(size - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            text[length++] = (char)(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
    }
    text[length] = '\0';
    return text;
}

bool base64_decode(const char *text, size_t length, unsigned char *data, size_t *size)
{
    if (length % 4 != 0)
        return false;
    for (int padding = 0; padding < 2 && length > 0 && text[length - 1] == '='; padding++)
        length--;

    uint32_t bits = 0;
    unsigned held = 0;
    *size = 0;
    for (size_t i = 0; i < length; i++) {
        const char *digit = memchr(digits, text[i], sizeof digits - 1);
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - digits);
        held += 6;
        if (held >= 8) {
            held -= 8;
            data[(*size)++] = (unsigned char)(bits >> held);
        }
    }
    return true;
}
