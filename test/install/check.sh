#!/bin/sh
# Installs libmq under a temporary directory, and uses it as a stranger would.
# `make installcheck` runs it from the top of the tree.
# shellcheck disable=SC2317 # the checks are called by name
# shellcheck disable=SC2046,SC2086 # compilers and their flags are lists of words
set -u
: "${MAKE:?}" "${BUILD:?}" "${CC:?}" "${CXX:?}" "${PKG_CONFIG:?}"

# The caller's own directories must not get an install, let alone an uninstall.
unset MAKEFLAGS MFLAGS DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR MANDIR

soname=libmq.so.0
strict='-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wcast-qual -Wundef -Werror'

tree=$PWD
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
prefix=$scratch/prefix
lib=$prefix/lib
unpacked=$scratch/libmq
passed=0
failed=0
skipped=0

# check NAME COMMAND...: runs it in an empty directory, and shows its output only if it fails.
check() {
    name=$1
    shift
    work=$scratch/work-$((passed + failed))
    # As the condition of an `if`, the subshell would ignore `set -e`.
    (
        set -e
        mkdir "$work"
        cd "$work"
        "$@"
    ) >"$scratch/output" 2>&1
    status=$?
    if [ $status = 0 ]; then
        passed=$((passed + 1))
        echo "ok    $name"
    else
        failed=$((failed + 1))
        echo "FAIL  $name"
        tail -n 20 "$scratch/output" | sed 's/^/      /'
    fi
}

# check_with PROGRAM NAME COMMAND...: skips the check on a machine that lacks the program.
check_with() {
    if command -v "$1" >/dev/null; then
        shift
        check "$@"
    else
        skipped=$((skipped + 1))
        echo "SKIP  $2: there is no $1"
    fi
}

same() {
    [ "$1" = "$2" ] || { echo "found '$1', wanted '$2'" && return 1; }
}

run_make() {
    $MAKE -s -C "$tree" "$@"
}

# use LIBDIR: the library there is the one that pkg-config and the loader find.
use() {
    export PKG_CONFIG_PATH="$1/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
    export LD_LIBRARY_PATH="$1"
    same "$($PKG_CONFIG --variable=libdir libmq)" "$1"
}

# has_files PREFIX LIBDIR
has_files() {
    ls "$2/cmake/libmq/libmq-config.cmake" "$2/cmake/libmq/libmq-config-version.cmake"
    ls -L "$1/include/libmq.h" "$1/bin/mqctl" "$1/bin/mqbroker" "$1/share/man/man1/mqctl.1" \
        "$1/share/man/man3/libmq_open.3" "$1/share/man/man3/libmq_close.3" \
        "$1/share/man/man7/libmq.7" "$2/libmq.a" "$2/libmq.so" "$2/$soname" "$2/pkgconfig/libmq.pc"
    same "$(find -L "$1" "$2" -type l)" '' # only a dangling link is still a link to -L
}

# leaves_nothing DIRECTORY MAKE_ARGUMENT...
leaves_nothing() {
    directory=$1
    shift
    run_make uninstall "$@"
    find "$directory" ! -type d >left
    same "$(cat left)" ''
}

# dynamic_entries FILE TAG
dynamic_entries() {
    LC_ALL=C readelf -d "$1" | sed -n "s/.*($2).*\[\(.*\)\]/\1/p"
}

runs_three_times() {
    rm -rf store
    for run in 1 2 3; do
        "$1" store >"run-$run"
        same "$(cut -d ' ' -f 4 "run-$run" | xargs)" 'tea rice salt'
    done
    same "$(cut -d ' ' -f 3 run-1 run-2 run-3 | xargs)" '0 1 2 3 4 5 6 7 8'
}

installs() {
    run_make install PREFIX="$prefix"
    has_files "$prefix" "$lib"
}

versions_agree() {
    use "$lib"
    same "$(printf '#include <libmq.h>\nLIBMQ_VERSION\n' |
        $CC $($PKG_CONFIG --cflags libmq) -E -P - | tail -n 1)" "\"$($PKG_CONFIG --modversion libmq)\""
}

# builds_shared LIBDIR
builds_shared() {
    use "$1"
    cp "$tree/examples/hello.c" .
    $CC -std=c11 $strict hello.c $($PKG_CONFIG --cflags --libs libmq) -o hello
    dynamic_entries hello NEEDED | grep -Fx $soname
    runs_three_times ./hello
}

builds_static() {
    use "$lib"
    cp "$tree/examples/hello.c" .
    $CC -static hello.c $($PKG_CONFIG --static --cflags --libs libmq) -o hello
    same "$(dynamic_entries hello NEEDED)" ''
    runs_three_times ./hello
}

builds_as_cxx() {
    use "$lib"
    cp "$tree/test/install/round_trip.cpp" .
    for standard in 11 20; do
        $CXX -std=c++$standard $strict -Wold-style-cast -Wzero-as-null-pointer-constant \
            round_trip.cpp $($PKG_CONFIG --cflags --libs libmq) -o round_trip
        ./round_trip "store-$standard" 'there and back' >printed
        same "$(cat printed)" 'there and back'
    done
}

builds_with_cxx_header() {
    use "$lib"
    cp "$tree/examples/orders.cpp" .
    $CXX -std=c++17 $strict orders.cpp $($PKG_CONFIG --cflags --libs libmq) -o orders
    ./orders store >printed
    same "$(xargs <printed)" 'packed tea packed rice packed salt'
}

bash_completes() {
    "$prefix/bin/mqctl" create store notes
    # shellcheck disable=SC2016 # bash expands these
    bash -c '. "$1/share/bash-completion/completions/mqctl"
        COMP_WORDS=(mqctl consume store no) COMP_CWORD=3
        _mqctl "$1/bin/mqctl"
        echo "${COMPREPLY[@]}"' bash "$prefix" >printed
    same "$(cat printed)" notes
}

# finds_package PREFIX [CMAKE_ARGUMENT]
finds_package() {
    cp "$tree/examples/hello.c" "$tree/test/install/CMakeLists.txt" .
    cmake -S . -B out -DCMAKE_PREFIX_PATH="$1" ${2:+"$2"}
    cmake --build out
    ldd out/hello-shared | grep -F "$soname => $1/"
    same "$(dynamic_entries out/hello-static NEEDED | grep -c libmq)" 0
    runs_three_times out/hello-shared
    runs_three_times out/hello-static
}

builds_with_cmake() {
    use "$lib"
    finds_package "$prefix" -DWITH_PKG_CONFIG=1
    runs_three_times out/hello
}

# Neither pkg-config nor the compiler then finds liburing.
hide_liburing() {
    mkdir hidden
    echo '#error liburing is hidden' >hidden/liburing.h
    printf '#!/bin/sh\ncase "$*" in *liburing*) exit 1 ;; esac\nexec %s "$@"\n' "$PKG_CONFIG" \
        >hidden/pkg-config.sh
    chmod +x hidden/pkg-config.sh
    export CPATH="$PWD/hidden" PKG_CONFIG="$PWD/hidden/pkg-config.sh"
}

# Unpacks the tarball, for the checks that follow. Its files are dated before any object.
unpacks() {
    export SOURCE_DATE_EPOCH=1000000000
    run_make dist TARBALL="$PWD/first/libmq.tar.gz"
    tar -xzf first/libmq.tar.gz -C "$scratch"
    (cd "$tree" && ls -d .ci/run Makefile include/* lib/*/* man/*.? test/*.mk test/stored/*/*) >wanted
    (cd "$unpacked" && xargs ls -d) <wanted >/dev/null
    [ ! -e "$unpacked/.git" ] && [ ! -e "$unpacked/build" ] || return 1
    make_unpacked dist TARBALL="$PWD/second/libmq.tar.gz"
    cmp first/libmq.tar.gz second/libmq.tar.gz
}

# The git that this finds always fails.
make_unpacked() {
    mkdir -p "$scratch/no-git"
    ln -sf /bin/false "$scratch/no-git/git"
    PATH=$scratch/no-git:$PATH $MAKE -s -C "$unpacked" BUILD=build "$@"
}

# To save time it starts from this build's objects. `make check-dist` compiles them all.
tarball_installs_without_liburing() {
    mkdir -p "$unpacked/build/obj"
    (cd "$tree" && cd "$BUILD" && cp -p flags codecs "$unpacked/build" &&
        cp -pR obj/lib obj/examples obj/bench "$unpacked/build/obj")
    hide_liburing
    make_unpacked WITH_URING=1 2>&1 | grep 'or WITH_URING=0'
    make_unpacked WITH_URING=0 install PREFIX="$PWD/usr"
    same "$(nm usr/lib/libmq.a usr/lib/libmq.so | grep -c ' io_uring_')" 0
    same "$(grep -rl uring usr/lib/pkgconfig usr/lib/cmake)" ''
    builds_shared "$PWD/usr/lib"
    same "$(ldd hello usr/bin/* | grep -c liburing)" 0
    usr/bin/mqctl verify store
}

# amalgamation_works COMPILER WITH_URING
amalgamation_works() {
    flag='' library=-luring
    if [ "$2" = 0 ]; then
        hide_liburing
        flag=-DLMQ_WITH_URING=0 library=''
    fi
    make_unpacked amalgamation
    cp "$unpacked"/build/amalgamation/* "$tree/examples/hello.c" .
    same "$(cd "$unpacked/build/amalgamation" && echo *)" 'libmq.c libmq.h'
    # On a file this long, gcc takes as long over indentation as over all the rest.
    $1 $flag $strict -Wno-misleading-indentation -c libmq.c
    defines_only 'libmq_' -g libmq.o
    nm -D --defined-only "$lib/libmq.so" | awk '$2 != "A" { sub(/@.*/, ""); print $3 }' >exported
    same "$(sort symbols)" "$(sort exported)"
    $1 -pthread -I. hello.c libmq.o $library -o hello
    runs_three_times ./hello
}

# The packages are unpacked and not installed, so CMake finds them away from their prefix.
packages_work() {
    run_make deb DEBS="$PWD/deb" DEB_MAINTAINER='Packages <packages@example.org>'
    for package in libmq0 libmq-dev libmq-tools; do
        dpkg-deb --extract deb/${package}_*.deb $package
        cp -RP $package/. root
    done
    ls libmq0/usr/lib/*/$soname libmq-dev/usr/lib/*/libmq.so libmq-dev/usr/include/libmq.h
    same "$(ls libmq-tools/usr/bin)" "$(ls "$prefix/bin")"
    same "$(find -L root -type l)" ''
    same "$(dpkg-deb --field deb/libmq0_*.deb Maintainer)" 'Packages <packages@example.org>'
    dpkg-deb --field deb/libmq-tools_*.deb Depends | grep libjansson
    dpkg-deb --field deb/libmq-dev_*.deb Depends >depends
    for module in $($PKG_CONFIG --print-requires-private "$lib/pkgconfig/libmq.pc" | cut -d ' ' -f 1); do
        grep "${module}[^,]*-dev" depends
    done
    finds_package "$PWD/root/usr"
    root/usr/bin/mqctl verify store
}

mqctl_works() {
    "$prefix/bin/mqctl" create store notes
    echo 'there and back' | "$prefix/bin/mqctl" produce store notes
    "$prefix/bin/mqctl" consume store notes >printed
    same "$(cat printed)" 'there and back'
}

# blocks LANGUAGE
blocks() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/p" "$tree/README.md" | grep -v '^```'
}

# Its first two commands are CI's own.
readme_works() {
    use "$lib"
    blocks c >app.c
    blocks sh >commands
    PATH=$prefix/bin:$PATH sh -e commands >printed
    same "$(head -n 3 printed | xargs)" 'tea 1 ada rice 2 ada salt'
    $CC -std=c11 $strict -fsyntax-only app.c $($PKG_CONFIG --cflags libmq)
    blocks console | sed 's/ *#.*//' >first
    same "$(grep -cFxf first "$tree/.ci/run")" 2
    run_make help | grep installcheck
    grep -o ']([a-zA-Z0-9_/.-]*)' "$tree/README.md" >links
    tr -d ']()' <links | (cd "$tree" && xargs ls -d)
}

# Only the record of the choice is built, which the codecs' objects depend on.
chooses_codecs() {
    chosen=$PWD/build/codecs
    run_make BUILD="$PWD/build" WITH_ZSTD=0 "$chosen"
    grep -e -DLMQ_WITHOUT_ZSTD "$chosen"
    same "$(grep -c 'lzstd\|libzstd' "$chosen")" 0
    run_make BUILD="$PWD/build" WITH_ZSTD=1 "$chosen"
    grep -e -lzstd "$chosen"
    same "$(PKG_CONFIG=false WITH_ZLIB='' WITH_SNAPPY='' WITH_LZ4='' WITH_ZSTD=1 \
        sh "$tree/pkgconfig/codecs.sh" 2>&1 | grep -c 'does not find libzstd')" 1
}

has_soname() {
    same "$(dynamic_entries "$lib/libmq.so" SONAME)" $soname
}

# defines_only PATTERN NM_ARGUMENT...; the absolute symbols (A) are the version script's names.
defines_only() {
    pattern=$1
    shift
    nm --defined-only "$@" | awk 'NF == 3 && $2 != "A" { print $3 }' >symbols
    grep '^libmq_open' symbols
    same "$(grep -Ev "^($pattern)" symbols)" ''
}

# The archive shows it, without the C runtime's own variables. The loader makes .data.rel.ro
# read-only once it has relocated it.
has_no_writable_data() {
    size -A "$lib/libmq.a" >sections
    grep -q '^\.text' sections
    same "$(awk '/\(ex / { object = $1 }
        $1 ~ /^\.[st]?(data|bss)/ && $1 !~ /^\.data\.rel\.ro/ && $2 > 0 { print object, $1 }' \
        sections)" ''
    same "$(nm "$lib/libmq.a" | awk '$2 == "C"')" ''
}

# The staged tree must work once it is moved to its prefix, as a package's does.
stages() {
    final=$PWD/final
    run_make install DESTDIR="$PWD/stage" PREFIX="$final"
    [ ! -e "$final" ]
    has_files "stage$final" "stage$final/lib"
    same "$(find stage ! -type d ! -path "stage$final/*")" ''
    same "$(grep -rlF "$PWD/stage" stage)" ''
    cp -RP "stage$final" "$final"
    leaves_nothing stage DESTDIR="$PWD/stage" PREFIX="$final"
    builds_shared "$final/lib"
}

# separates LIBDIR, which is relative to the directory that holds the prefix
separates() {
    set -- "$PWD/root/usr" "$PWD/root/$1"
    run_make install PREFIX="$1" LIBDIR="$2"
    has_files "$1" "$2"
    [ ! -e "$1/lib" ]
    builds_shared "$2"
    leaves_nothing root PREFIX="$1" LIBDIR="$2"
}

check 'make install fills the prefix' installs
check 'the header and pkg-config give one version' versions_agree
check 'hello builds as C, and three runs print nine offsets' builds_shared "$lib"
check 'hello builds static' builds_static
check 'hello builds with CMake: shared, static and by pkg-config' builds_with_cmake
check 'a program builds as C++11 and C++20' builds_as_cxx
check 'a program builds on <libmq.hpp>' builds_with_cxx_header
check 'the installed mqctl works' mqctl_works
check "bash completes a topic's name" bash_completes
check "the README's program and commands work" readme_works
check 'WITH_ZSTD overrides what pkg-config finds' chooses_codecs
check "the soname is $soname" has_soname
check 'libmq.so exports only libmq_*' defines_only 'libmq_' -D "$lib/libmq.so"
check 'libmq.a defines only libmq_* and lmq_*' defines_only 'libmq_|lmq_' -g "$lib/libmq.a"
check 'the library has no writable global data' has_no_writable_data
check 'make dist gives a tarball that gives itself again with no git' unpacks
check 'the tarball installs with WITH_URING=0 and no liburing' tarball_installs_without_liburing
check "the tarball's amalgamation runs hello, and exports only the API" \
    amalgamation_works "$CC" "${WITH_URING:-1}"
check_with clang 'so it does by clang, with no liburing' amalgamation_works clang 0
check 'the amalgamation keeps apart the names that files share' \
    python3 -B "$tree/test/install/clashes.py" "$tree/pkgconfig/amalgamate.py" "$CC"
check_with dpkg-shlibdeps 'hello and mqctl run from the Debian packages' packages_work
check 'make uninstall leaves no file' leaves_nothing "$prefix" PREFIX="$prefix"
check 'DESTDIR stages a tree that works at its prefix' stages
check 'LIBDIR may be elsewhere in the prefix' separates usr/lib64
check 'LIBDIR may be outside the prefix' separates libraries

echo "$passed passed, $failed failed, $skipped skipped"
[ $failed = 0 ] && { [ $skipped = 0 ] || [ -z "${NO_SKIPS-}" ]; }
