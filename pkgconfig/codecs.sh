#!/bin/sh
# Chooses the compression libraries: those that pkg-config finds, unless WITH_ZSTD and the like say
# otherwise. Prints four lines for the Makefile, each a name and some words:
#   cflags, libs        to build with
#   requires, private   for libmq.pc
set -eu
: "${PKG_CONFIG:?}"

cflags=
libs=
requires=
private=

# choose NAME PACKAGE WISH
choose() {
    case $3 in
    0 | 1 | '') ;;
    *) echo "WITH_$1 is 0 or 1, not $3" >&2 && exit 1 ;;
    esac
    if [ "$3" != 0 ] && $PKG_CONFIG --exists "$2"; then
        cflags="$cflags $($PKG_CONFIG --cflags "$2")"
        libs="$libs $($PKG_CONFIG --libs "$2")"
        # snappy is C++, which its own .pc file leaves out. The runtime has to come after it, and
        # what a package requires comes last.
        if [ "$2" = snappy ]; then
            private="$($PKG_CONFIG --static --libs snappy) ${CXX_RUNTIME:--lstdc++}"
        else
            requires="$requires $2"
        fi
    elif [ "$3" = 1 ]; then
        echo "WITH_$1=1, but pkg-config does not find $2: try \`make deps\`" >&2
        exit 1
    else
        cflags="$cflags -DLMQ_WITHOUT_$1"
    fi
}

choose ZLIB zlib "${WITH_ZLIB-}"
choose SNAPPY snappy "${WITH_SNAPPY-}"
choose LZ4 liblz4 "${WITH_LZ4-}"
choose ZSTD libzstd "${WITH_ZSTD-}"

printf '%s\n' "cflags $cflags" "libs $libs" "requires $requires" "private $private" | tr -s ' '
