#!/bin/bash
# files.sh MQCTL SUITES
#
# What only root can stage: a container's file system, a store that belongs to another user, a file
# system with no inodes left, and a disk that is damaged under the page cache.
set -euo pipefail

suites=$(realpath "$2")
PATH=$PATH:/usr/sbin:/sbin

fail() {
    echo "check-kernel: $*" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || fail "it mounts file systems, so it needs root"

work=$(mktemp -d -t libmq-kernel-XXXXXX)

clean_up() {
    cd /
    ! mountpoint -q "$work/mount" || umount --lazy "$work/mount"
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT
trap 'exit 1' HUP INT TERM

# Other users must be able to run it.
chmod 755 "$work"
cp "$1" "$work/mqctl"
cd "$work"
mkdir mount

one_writer_on_overlayfs() {
    mkdir lower upper overlay-work
    mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=overlay-work mount
    for suite in scenario/host_files scenario/host_kill; do
        TMPDIR=$work/mount CK_RUN_SUITE=$suite "$suites"
    done
    umount mount
}

# as USER GROUPS COMMAND...: runs mqctl with a number for each, and a umask that keeps others out.
as() {
    (umask 077 && setpriv --reuid "$1" --regid "$1" --groups "$2" ./mqctl "${@:3}")
}

use_and_change() {
    seq 2000 | as "$@" produce home/s t
    as "$@" alter home/s t --partitions 2
    as "$@" create home/s u
    as "$@" consume home/s t --group g > /dev/null
    as "$@" trim home/s t --partition 0 --before 1500 > /dev/null
    as "$@" repair home/s > /dev/null
}

root_leaves_the_store_to_its_owner() {
    mkdir -p home/s
    chown 1001:1001 home/s
    as 0 0 create home/s t --set segment.bytes=1KiB
    rm home/s/libmq.lock
    use_and_change 0 0
    strays=$(find home/s ! -uid 1001 -o ! -gid 1001)
    [ -z "$strays" ] || fail "root kept $strays"
    echo x | as 1001 1001 produce home/s u
    rm -r home
    echo "the files are the owner's"
}

another_user_leaves_the_store_to_its_group() {
    mkdir -p home/s
    chown 1001:1001 home/s
    as 1001 1001 create home/s t --set segment.bytes=1KiB
    chmod -R g+rwX home/s
    use_and_change 1002 1001
    strays=$(find home/s ! -gid 1001 -o ! -perm -060)
    [ -z "$strays" ] || fail "the group can't use $strays"
    echo x | as 1001 1001 produce home/s u
    rm -r home
    echo "the files are the group's"
}

a_trim_needs_no_free_inode() {
    mount -t tmpfs -o size=64m,nr_inodes=100 tmpfs mount
    ./mqctl create mount/s t --set segment.bytes=1MiB
    seq 300000 | ./mqctl produce mount/s t
    count=0
    while touch "mount/$((count++))" 2> /dev/null; do :; done
    ./mqctl trim mount/s t --before 300000 > /dev/null
    echo x | ./mqctl produce mount/s t
    [ "$(./mqctl consume mount/s t)" = x ] || fail "the trim did not take"
    umount mount
    echo "trimmed"
}

verify_reads_the_disk() {
    truncate -s 64M image
    mkfs.ext4 -q image
    mount -o loop image mount
    ./mqctl create mount/s t
    seq -f 'record%g' 20000 | ./mqctl produce mount/s t
    sync -f mount
    grep -abo record10000 image | cut -d: -f1 | while read -r position; do
        printf X | dd of=image bs=1 seek="$position" conv=notrunc status=none
    done
    ! ./mqctl verify mount/s > /dev/null 2>&1 || fail "verify missed damage on the disk"
    umount mount
    echo "found"
}

for check in one_writer_on_overlayfs root_leaves_the_store_to_its_owner \
    another_user_leaves_the_store_to_its_group a_trim_needs_no_free_inode \
    verify_reads_the_disk; do
    printf '%s: ' "${check//_/ }"
    "$check"
done
