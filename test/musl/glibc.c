/* Debian builds Check and the codecs for glibc only. Their archives link against musl once these
 * few glibc symbols exist. libmq and its tests are compiled with musl's headers, and use none. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define PRINTF_LIKE(at, first) __attribute__((format(printf, at, first)))
PRINTF_LIKE(3, 0) int __vfprintf_chk(FILE *file, int flag, const char *format, va_list ap);
PRINTF_LIKE(3, 4) int __fprintf_chk(FILE *file, int flag, const char *format, ...);
PRINTF_LIKE(2, 3) int __printf_chk(int flag, const char *format, ...);
PRINTF_LIKE(5, 0)
int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, va_list ap);
PRINTF_LIKE(5, 6)
int __snprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, ...);
void __longjmp_chk(jmp_buf target, int value);
void __pthread_register_cancel(void *handler);
void __pthread_unregister_cancel(void *handler);
void __pthread_unwind_next(void *handler);
int _dl_find_object(void *address, void *result);
void *__real_malloc(size_t size);
void *_Znwm(size_t size);

/* This is C++'s operator new. A test that makes malloc() fail does not reach the shared snappy of
 * a glibc build, so it must not reach this one either. */
void *_Znwm(size_t size)
{
    return __real_malloc(size);
}

/* The C++ runtime, which snappy needs, uses locks while this is 0. */
char __libc_single_threaded;

/* Only a C++ exception calls this. No caller of snappy could catch one. */
int _dl_find_object(void *address, void *result)
{
    (void)address;
    (void)result;
    abort();
}

int __vfprintf_chk(FILE *file, int flag, const char *format, va_list ap)
{
    (void)flag;
    return vfprintf(file, format, ap);
}

int __fprintf_chk(FILE *file, int flag, const char *format, ...)
{
    va_list ap;
    va_start(ap, format);
    const int length = __vfprintf_chk(file, flag, format, ap);
    va_end(ap);
    return length;
}

int __printf_chk(int flag, const char *format, ...)
{
    va_list ap;
    va_start(ap, format);
    const int length = __vfprintf_chk(stdout, flag, format, ap);
    va_end(ap);
    return length;
}

int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, va_list ap)
{
    (void)flag;
    (void)room;
    return vsnprintf(text, size, format, ap);
}

int __snprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, ...)
{
    va_list ap;
    va_start(ap, format);
    const int length = __vsnprintf_chk(text, size, flag, room, format, ap);
    va_end(ap);
    return length;
}

void __longjmp_chk(jmp_buf target, int value)
{
    longjmp(target, value);
}

/* Check uses these three to unlock its own mutex if a thread is cancelled inside an assertion. No
 * test cancels a thread there. */
void __pthread_register_cancel(void *handler)
{
    (void)handler;
}

void __pthread_unregister_cancel(void *handler)
{
    (void)handler;
}

void __pthread_unwind_next(void *handler)
{
    (void)handler;
    abort();
}
/* NOLINTEND(bugprone-reserved-identifier) */
