#include "report.h"

#include "escape.h"

#include <stdarg.h>
#include <stdio.h>

void report(const char *format, ...)
{
    char message[2048];
    va_list ap;
    va_start(ap, format);
    vsnprintf(message, sizeof message, format, ap);
    va_end(ap);

    flockfile(stderr);
    fputs("mqctl: ", stderr);
    escape(stderr, message, ESCAPE_CONTROLS);
    fputc('\n', stderr);
    funlockfile(stderr);
}
