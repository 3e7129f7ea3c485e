#!/bin/sh
# Splits the tree that is installed in DIRECTORY/stage into Debian packages, which it leaves in
# DIRECTORY: deb.sh DIRECTORY VERSION
set -eu
: "${DEB_MAINTAINER:?}" "${PKG_CONFIG:?}"
umask 022

tree=$PWD
version=$2
cd "$1"
libdir=usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
export SOURCE_DATE_EPOCH="${SOURCE_DATE_EPOCH:-$(date +%s)}"

# take PACKAGE PATH...: moves those paths of the staged tree into the package.
take() {
    root=debian/$1
    shift
    for path; do
        parent=$root/$(dirname "${path#stage/}")
        mkdir -p "$parent"
        mv "$path" "$parent"
    done
}

# The packages that hold what a static link needs. pkg-config needs them for any use of libmq.pc.
static_dependencies() {
    pc=stage/$libdir/pkgconfig/libmq.pc
    modules=$($PKG_CONFIG --print-requires-private "$pc")
    if grep -q -e -lsnappy "$pc"; then
        modules=$(printf '%s\n' "$modules" snappy)
    fi
    printf libc6-dev
    for module in $(echo "$modules" | cut -d ' ' -f 1); do
        owner=$(dpkg-query --search "$($PKG_CONFIG --variable=pcfiledir "$module")/$module.pc")
        printf ', %s' "${owner%%:*}"
    done
}

# One gzip compresses all the pages. The links to them then need the new names.
compress_manual() {
    find stage/usr/share/man -type f -exec gzip -9n {} +
    find stage/usr/share/man -type l -printf '%p %l\n' | while read -r link target; do
        ln -s "$target.gz" "$link.gz"
    done
    find stage/usr/share/man -type l ! -name '*.gz' -delete
}

# pack PACKAGE [BINARY...]
pack() {
    package=$1
    root=debian/$1
    shift
    mkdir -p "$root/DEBIAN" "$root/usr/share/doc/$package"
    gzip -9n <debian/changelog >"$root/usr/share/doc/$package/changelog.gz"
    gzip -9n <"$tree/CHANGELOG.md" >"$root/usr/share/doc/$package/NEWS.gz"
    if [ $# -gt 0 ]; then
        strip --strip-unneeded --remove-section=.comment --remove-section=.note "$@"
        dpkg-shlibdeps --warnings=0 -T"$root.substvars" "$@"
    fi
    (cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    dpkg-gencontrol -p"$package" -P"$root" -T"$root.substvars"
    dpkg-deb --root-owner-group -Zgzip --build "$root" . >/dev/null
}

mkdir debian
awk '/^Maintainer:/ { $0 = "Maintainer: " ENVIRON["DEB_MAINTAINER"] } 1' \
    "$tree/pkgconfig/control" >debian/control
cat >debian/changelog <<EOF
libmq ($version) unstable; urgency=medium

  * Built from the source by "make deb". The changes are in NEWS.gz.

 -- $DEB_MAINTAINER  $(date -uR -d "@$SOURCE_DATE_EPOCH")
EOF

needed=$(static_dependencies)
echo "static:Depends=$needed" >debian/libmq-dev.substvars
chmod -R go=rX stage
compress_manual
strip --strip-debug --enable-deterministic-archives --remove-section=.comment "stage/$libdir/libmq.a"

# The tools get all that is left, so no installed file is lost.
take libmq0 "stage/$libdir"/libmq.so.*
take libmq-dev stage/usr/include stage/usr/lib stage/usr/share/man/man[357]
take libmq-tools stage/*

mkdir debian/libmq0/DEBIAN
echo "libmq 0 libmq0 (>= $version)" >debian/libmq0/DEBIAN/shlibs
echo 'activate-noawait ldconfig' >debian/libmq0/DEBIAN/triggers

pack libmq0 "debian/libmq0/$libdir"/libmq.so.*.*
pack libmq-dev
pack libmq-tools debian/libmq-tools/usr/bin/*
rm -rf debian stage
cd "$tree"
ls "$1"/*.deb
