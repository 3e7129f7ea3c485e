#include "escape.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* These count as printable, but reverse the rest of the line. */
static bool sets_direction(wchar_t character)
{
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static bool is_reserved(char byte, enum escaping escaping)
{
    return byte == '\0' || (byte == '\\' && escaping != ESCAPE_CONTROLS) ||
           (byte == '"' && escaping == ESCAPE_QUOTED);
}

static size_t count_plain_ascii(const char *text, size_t size, enum escaping escaping)
{
    size_t count = 0;
    while (count < size && text[count] >= ' ' && text[count] <= '~' &&
           !is_reserved(text[count], escaping))
        count++;
    return count;
}

size_t escape(FILE *stream, const char *text, enum escaping escaping)
{
    return escape_bytes(stream, text, strlen(text), escaping);
}

size_t escape_bytes(FILE *stream, const char *text, size_t left, enum escaping escaping)
{
    size_t columns = 0;
    while (left > 0) {
        wchar_t character;
        size_t size = count_plain_ascii(text, left, escaping);
        ptrdiff_t width = (ptrdiff_t)size;
        if (size == 0) {
            size = mbrtowc(&character, text, left, &(mbstate_t){0});
            width = size <= left && !sets_direction(character) ? wcwidth(character) : -1;
        }
        if (width >= 0 && !is_reserved(*text, escaping)) {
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

char *escape_copy(const char *text, enum escaping escaping)
{
    char *copy = NULL;
    size_t size;
    FILE *stream = open_memstream(&copy, &size);
    if (!stream)
        return NULL;
    escape(stream, text, escaping);
    if (fclose(stream) == 0)
        return copy;
    free(copy);
    return NULL;
}
