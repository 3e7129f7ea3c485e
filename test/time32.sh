#!/bin/sh
# Compiles the library for 32-bit x86, with each size of time_t. Nothing is linked or run.
#
#   time32.sh FLAGS SOURCE...
set -eu

flags=$1
shift

compile() {
    # shellcheck disable=SC2086 # the flags are a list of words
    clang --target=i686-linux-gnu -isystem /usr/i686-linux-gnu/include -fsyntax-only $flags "$@"
}

compile "$@"
echo "ok    the library compiles for a 32-bit system with a 64-bit time_t"

if ! compile -U_TIME_BITS lib/io/posix.c 2>&1 | grep -q 'error: .*libmq needs a 64-bit time_t'; then
    echo "FAIL  a 32-bit time_t is not refused by name"
    exit 1
fi
echo "ok    it refuses to compile with a 32-bit time_t"
echo "2 passed, 0 failed"
