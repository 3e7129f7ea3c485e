#!/bin/sh
# Packs the source: dist.sh DIRECTORY/NAME.tar.gz
# The same files and SOURCE_DATE_EPOCH give the same bytes.
set -eu

tarball=$1
name=$(basename "$tarball" .tar.gz)
mkdir -p "$(dirname "$tarball")"
trap 'rm -f "$tarball.list" "$tarball.part"' EXIT

# An unpacked tarball has no repository, and may lie inside another project's.
if [ -e .git ] && changed=$(git log -1 --format=%ct); then
    git ls-files -z >"$tarball.list"
else
    find .[!.]* CHANGELOG.md Makefile README.md bench examples include lib man pkgconfig test \
        \( -name .git -o -name __pycache__ \) -prune -o ! -type d -print0 >"$tarball.list"
    changed=$(stat -c %Y CHANGELOG.md)
fi

LC_ALL=C sort -z -o "$tarball.list" "$tarball.list"
tar --create --file "$tarball.part" --use-compress-program 'gzip -n' --format=gnu \
    --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX --mtime="@${SOURCE_DATE_EPOCH:-$changed}" \
    --transform "s|^|$name/|S" --null --files-from "$tarball.list"
mv "$tarball.part" "$tarball"
echo "$tarball"
