#!/bin/bash
# space.sh FILLER SUITES FILE_SYSTEM...
#
# Fills a small file system of each type under a store. Then runs the tests of the cap there, since
# each type has its own ways of giving out blocks, and of emptying a file that a socket still holds.
set -euo pipefail

filler=$(realpath "$1")
suites=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin

fail() {
    echo "check-kernel: $*" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || fail "it mounts file systems, so it needs root"

work=$(mktemp -d -t libmq-kernel-XXXXXX)

clean_up() {
    ! mountpoint -q "$work/mount" || umount --lazy "$work/mount"
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT
trap 'exit 1' HUP INT TERM

mount_new() {
    if [ "$type" = tmpfs ]; then
        mount -t tmpfs -o size=64M tmpfs "$work/mount"
        return
    fi
    rm -f "$work/image"
    # mkfs.xfs makes nothing much smaller.
    truncate -s "$([ "$type" = xfs ] && echo 320M || echo 64M)" "$work/image"
    "mkfs.$type" -q "$work/image"
    mount -t "$type" -o loop "$work/image" "$work/mount"
}

mkdir "$work/mount"
for type; do
    for backend in uring plain; do
        mount_new
        printf '%s, %s, full: ' "$type" "$backend"
        (cd "$work/mount" && "$filler" "$backend")
        umount "$work/mount"
    done
    mount_new
    printf '%s, capped: ' "$type"
    TMPDIR=$work/mount CK_RUN_SUITE=scenario/space TEST_JOBS=1 "$suites"
    umount "$work/mount"
done
