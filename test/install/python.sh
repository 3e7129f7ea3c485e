#!/bin/sh
# Builds and installs the Python package with pip, in new virtual environments outside the checkout.
# test/python.mk runs it from the top of the tree.
#
#   build DIRECTORY              makes an sdist, and from that a wheel in DIRECTORY
#   test DIRECTORY [ARGUMENT...] installs that wheel, and runs the README's program and the tests
#   run DIRECTORY ARGUMENT...    installs that wheel, and runs Python
#   routes                       installs from an sdist, a wheel and a git URL
set -eu
: "${PYTHON:?}"

tree=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
cd "$scratch"

unset PYTHONPATH LD_LIBRARY_PATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
# pip fetches setuptools for each build. With Debian's wheels it needs no network for that.
if ls /usr/share/python-wheels/wheel-*.whl >/dev/null 2>&1; then
    export PIP_NO_INDEX=1 PIP_FIND_LINKS=/usr/share/python-wheels
fi

quietly() {
    "$@" >"$scratch/output" 2>&1 || { cat "$scratch/output" >&2 && return 1; }
}

# The sdist is made from a copy, since setuptools leaves files beside the sources.
make_sdist() {
    mkdir -p copy/examples
    cp -R "$tree/include" "$tree/lib" "$tree/pkgconfig" copy
    cp -R "$tree/examples/python" copy/examples
    (cd copy/examples/python && quietly "$PYTHON" -c \
        "from setuptools import build_meta; build_meta.build_sdist('$scratch/sdist')")
    rm -r copy
}

# install_into ENVIRONMENT REQUIREMENT
install_into() {
    "$PYTHON" -m venv --without-pip "$1"
    quietly "$PYTHON" -m pip --python "$1/bin/python" install --no-compile "$2"
}

# works ENVIRONMENT ROUTE
works() {
    # shellcheck disable=SC2016 # these backquotes are Markdown's
    sed -n '/^```python$/,/^```$/p' "$tree/examples/python/README.md" | grep -v '^```' >app.py
    rm -rf store
    printed=$("$1/bin/python" -W error app.py)
    [ "$printed" = "b'ada@example.org'" ] || { echo "the README's program printed $printed" && exit 1; }
    module=$(ls "$1"/lib/python*/site-packages/libmq/_native*.so)
    ls "${module%/*}/py.typed" "${module%/*}/_native.pyi" >/dev/null
    if readelf -d "$module" | grep libmq || nm -D "$module" | grep -E ' (libmq|lmq)_'; then
        echo "the module needs or exports the library's symbols" && exit 1
    fi
    echo "ok    Python runs the README's program after pip install from $2"
}

run_tests() {
    environment=$1
    shift
    "$environment/bin/python" -X pycache_prefix="$scratch/cache" "$tree/test/run.py" \
        "$tree/test/python" "$@"
}

# refuses MESSAGE VARIABLE=VALUE...
refuses() {
    message=$1
    shift
    if env "$@" "$PYTHON" -m pip wheel --no-build-isolation sdist/*.tar.gz >output 2>&1 ||
        ! grep -qF "$message" output; then
        cat output && echo "the build did not fail with: $message" && exit 1
    fi
    echo "ok    a build with $* says: $message"
}

routes() {
    unset LIBMQ_ARCHIVE
    make_sdist
    refuses 'apt-get install pkg-config' PKG_CONFIG=no-such-program
    refuses 'apt-get install libxxhash-dev' PKG_CONFIG_LIBDIR=/nonexistent
    refuses 'apt-get install gcc' CC=no-such-program
    install_into from-sdist sdist/*.tar.gz
    works from-sdist 'an sdist'
    run_tests from-sdist
    quietly "$PYTHON" -m pip wheel --wheel-dir wheel sdist/*.tar.gz
    install_into from-wheel wheel/*.whl
    works from-wheel 'a wheel'
    commit=$(git -C "$tree" rev-parse HEAD)
    install_into from-git "git+file://$tree@$commit#subdirectory=examples/python"
    works from-git 'a git URL'
}

command=$1
shift
case $command in
build)
    rm -rf "$1"
    make_sdist
    quietly "$PYTHON" -m pip wheel --no-build-isolation --wheel-dir "$1" sdist/*.tar.gz
    ;;
test)
    install_into environment "$1"/*.whl
    shift
    works environment 'a wheel'
    run_tests environment "$@"
    ;;
run)
    install_into environment "$1"/*.whl
    shift
    environment/bin/python "$@"
    ;;
routes) routes ;;
*) echo "python.sh: there is no command $command" >&2 && exit 2 ;;
esac
