#!/bin/sh
# Cross-compiles for AArch64, and runs the checksum and format tests under qemu. It also passes a
# store each way between that build and this machine's.
#
#   aarch64.sh BUILD_DIRECTORY NATIVE_HELLO
set -eu
: "${MAKE:?}"

mkdir -p "$1"
build=$(realpath "$1")
native=$2
root=$build/root
libraries=$root/usr/lib/aarch64-linux-gnu
unset WITH_ZLIB WITH_SNAPPY WITH_LZ4 WITH_ZSTD WITH_CLUSTER CK_RUN_CASE TEST_EXCEPT

cross_make() {
    $MAKE -s BUILD="$build" CC=aarch64-linux-gnu-gcc WITH_URING=0 "$@"
}

emulate() {
    qemu-aarch64 -L /usr/aarch64-linux-gnu "$@"
}

own_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$build/apt" \
        -o Dir::State::status=/dev/null -o Dir::Cache="$build/apt" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

# The tests need Check and the codecs for the target. They are unpacked under the build directory,
# so that this machine's dpkg needs no second architecture.
unpack_libraries() (
    mkdir -p "$build/apt/lists/partial"
    cd "$build/apt"
    own_apt update
    own_apt download check libsubunit-dev zlib1g-dev libsnappy-dev liblz4-dev libzstd-dev
    for package in *.deb; do
        dpkg-deb --extract "$package" "$root.part"
    done
    find "$root.part" -name '*.so' -delete
    mv "$root.part" "$root"
    rm -rf "$build/apt"
)

# As in the README: nothing of the target's but its C library.
cross_make PKG_CONFIG=false all
readelf -h "$build/lib/libmq.so" | grep -q AArch64

store=$(mktemp -d)
trap 'rm -rf "$store"' EXIT
{
    emulate "$build/examples/hello" "$store/store"
    "$native" "$store/store"
    emulate "$build/examples/hello" "$store/store"
} >"$store/printed"
[ "$(cut -d ' ' -f 3 "$store/printed" | xargs)" = '0 1 2 3 4 5 6 7 8' ]
echo 'ok    each machine goes on with the store that the other wrote'

[ -d "$root" ] || unpack_libraries
PKG_CONFIG_PATH='' PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$libraries/pkgconfig \
    cross_make FOR_AARCH64=1 WITH_ZLIB=1 WITH_SNAPPY=1 WITH_LZ4=1 WITH_ZSTD=1 \
    TEST_FOLDERS='test/support/ test/sim/ test/base/ test/format/' "$build/test/suites"

for file in test/base/checksum.c test/base/bytes.c test/format/*.c; do
    suite=${file#test/}
    printf '%s: ' "${suite%.c}"
    CK_RUN_SUITE=${suite%.c} emulate "$build/test/suites"
done
