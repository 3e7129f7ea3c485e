#include "characters.h"

size_t characters_first_length(const unsigned char *data, size_t size)
{
    const unsigned char lead = data[0];
    if (lead < 0x80)
        return 1;
    const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || size < length)
        return 0;
    /* These bounds rule out overlong forms, surrogates, and what is past U+10FFFF. */
    if (data[1] < (lead == 0xe0   ? 0xa0
                   : lead == 0xf0 ? 0x90
                                  : 0x80) ||
        data[1] > (lead == 0xed   ? 0x9f
                   : lead == 0xf4 ? 0x8f
                                  : 0xbf))
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((data[i] & 0xc0) != 0x80)
            return 0;
    return length;
}
