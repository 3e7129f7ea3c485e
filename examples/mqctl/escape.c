#include "escape.h"

#include <stdbool.h>
#include <string.h>
#include <wchar.h>

/* These count as printable, but reverse the rest of the line. */
static bool sets_direction(wchar_t character)
{
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

size_t escape(FILE *stream, const char *text, enum escaping escaping)
{
    size_t columns = 0;
    for (size_t left = strlen(text); left > 0;) {
        wchar_t character;
        size_t size = mbrtowc(&character, text, left, &(mbstate_t){0});
        const int width = size <= left && !sets_direction(character) ? wcwidth(character) : -1;
        if (width >= 0 && (*text != '\\' || escaping == ESCAPE_CONTROLS)) {
            if (stream)
                fwrite(text, 1, size, stream);
            columns += (size_t)width;
        } else {
            if (stream)
                fprintf(stream, "\\x%02x", (unsigned char)*text);
            columns += strlen("\\xHH");
            size = 1;
        }
        text += size;
        left -= size;
    }
    return columns;
}
