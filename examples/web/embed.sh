#!/bin/sh
# embed.sh FILE...: prints C that defines page_files, with the bytes of each file.
set -eu

echo '#include "server.h"'
number=0
for file; do
    echo "static const unsigned char file$((number += 1))[] = {"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '};'
done
echo 'const struct page_file page_files[] = {'
number=0
for file; do
    echo "{\"${file##*/}\", file$((number += 1)), sizeof file$number},"
done
echo '{0}};'
