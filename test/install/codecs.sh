#!/bin/sh
# Two builds of mqctl read each other's stores, with each codec: codecs.sh MQCTL MQCTL
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
seq -f 'record %0100.0f' 5000 >"$scratch/records"

# pass WRITER READER CODEC
pass() {
    "$1" create "$scratch/store" notes --set "compression.type=$3" >/dev/null
    "$1" produce "$scratch/store" notes <"$scratch/records"
    "$2" consume "$scratch/store" notes | cmp - "$scratch/records"
    [ "$(cat "$scratch"/store/notes-0/*.log | wc -c)" -lt $(($(wc -c <"$scratch/records") / 2)) ]
    rm -r "$scratch/store"
}

for codec in gzip snappy lz4 zstd; do
    pass "$1" "$2" $codec
    pass "$2" "$1" $codec
    echo "ok    $codec"
done
