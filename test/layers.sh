#!/bin/sh
# Checks that includes point one way, and that only lib/io reaches files and clocks.
set -eu

status=0

# Reports the lines in a folder that match one pattern and not another.
forbid() {
    if grep -rnE "$2" --include='*.[ch]' "$1" | grep -vE "$3"; then
        echo "$1: $4" >&2
        status=1
    fi
}

for folder in lib/*/; do
    layer=$(basename "$folder")
    case $layer in
    base) below= ;;
    format | io) below='|base' ;;
    log) below='|base|format|io' ;;
    topic | group | txn) below='|base|format|io|log' ;;
    admin | queue) below='|base|format|io|log|topic|group|txn|client' ;;
    client) below='|base|format|io|log|topic|group|txn' ;;
    *)
        echo "lib/$layer has no place among the layers in $0" >&2
        exit 1
        ;;
    esac
    forbid "lib/$layer" '#include "' "#include \"($layer$below)/[a-z0-9_]+\\.h\"" \
        "may include only $layer$below"
    [ "$layer" = io ] || forbid "lib/$layer" \
        '#include <(fcntl|unistd|dirent|liburing|sys/stat|sys/sendfile)\.h>|clock_gettime|getenv' \
        '^lib/base/thread.c:.*unistd' 'files and clocks belong to lib/io'
done

for folder in examples bench; do
    forbid $folder '#include "[^"]*/|\blmq_' '^$' 'may use only the public header'
done
exit $status
