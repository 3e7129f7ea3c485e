"""Builds the extension, with the whole library compiled into it.

The library's sources are two folders up in a checkout. An sdist has a copy of them in library/.
These variables change the build:

    WITH_URING, WITH_ZLIB, WITH_SNAPPY, WITH_LZ4, WITH_ZSTD
                    0 or 1; by default each is used if pkg-config finds it
    LIBMQ_ARCHIVE   a libmq.a that make has built with the same choices, to save compiling it
    CC, CFLAGS, CPPFLAGS, LDFLAGS, PKG_CONFIG
"""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

from setuptools import Extension, setup  # type: ignore
from setuptools.command.build_ext import build_ext  # type: ignore
from setuptools.command.sdist import sdist  # type: ignore

HERE = Path(__file__).resolve().parent
LIBRARY = HERE / "library" if (HERE / "library").is_dir() else HERE.parent.parent
LIBRARY_FILES = ["include/libmq.h", "lib/**/*.[ch]", "pkgconfig/codecs.sh"]
PKG_CONFIG = os.environ.get("PKG_CONFIG") or "pkg-config"
LANGUAGE = ["-std=c11", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", "-D_TIME_BITS=64", "-pthread"]


def fail(message: str) -> NoReturn:
    raise SystemExit(f"error: libmq {message}")


def need(is_there: object, what: str, package: str) -> None:
    if not is_there:
        fail(f"needs {what} to build. On Debian or Ubuntu: apt-get install {package}")


def version() -> str:
    header = LIBRARY / "include/libmq.h"
    found = header.exists() and re.search(r'#define LIBMQ_VERSION "(.*)"', header.read_text())
    if not found:
        fail(f"has no {header}: build from a whole checkout, or from an sdist")
    return found[1]


def pkg_config(*arguments: str) -> list[str] | None:
    result = subprocess.run([*shlex.split(PKG_CONFIG), *arguments], capture_output=True, text=True)
    return shlex.split(result.stdout) if result.returncode == 0 else None


def uses_uring() -> bool:
    wish = os.environ.get("WITH_URING", "")
    if wish not in ("", "0", "1"):
        fail(f"takes 0 or 1 for WITH_URING, not {wish}")
    is_there = pkg_config("--exists", "liburing >= 2.3") is not None
    need(is_there or wish != "1", "liburing 2.3 or later, since WITH_URING=1,", "liburing-dev")
    return is_there and wish != "0"


def dependency_flags() -> tuple[list[str], list[str]]:
    """Returns the flags to compile the library with, and those to link it with."""
    need(shutil.which(shlex.split(PKG_CONFIG)[0]), "pkg-config", "pkg-config")
    need(pkg_config("--exists", "libxxhash") is not None, "xxHash's header", "libxxhash-dev")
    codecs = subprocess.run(
        ["sh", LIBRARY / "pkgconfig/codecs.sh"],
        env={**os.environ, "PKG_CONFIG": PKG_CONFIG},
        capture_output=True,
        text=True,
    )
    if codecs.returncode != 0:
        fail(f"can't choose its codecs: {codecs.stderr.strip()}")
    chosen = {words[0]: words[1:] for words in map(shlex.split, codecs.stdout.splitlines())}
    cflags = chosen["cflags"] + (pkg_config("--cflags", "libxxhash") or [])
    if not uses_uring():
        return [*cflags, "-DLMQ_WITH_URING=0"], chosen["libs"]
    return (
        cflags + (pkg_config("--cflags", "liburing") or []),
        chosen["libs"] + (pkg_config("--libs", "liburing") or []),
    )


class BuildWithLibrary(build_ext):  # type: ignore
    def build_extension(self, extension: Any) -> None:
        need(shutil.which(self.compiler.compiler_so[0]), "a C compiler", "gcc libc6-dev")
        headers = Path(sysconfig.get_paths()["include"])
        need((headers / "Python.h").exists(), "Python's headers", "python3-dev")
        cflags, libs = dependency_flags()
        archive = os.environ.get("LIBMQ_ARCHIVE")
        extension.extra_objects = [archive] if archive else self.compile_library(cflags)
        extension.extra_link_args += libs
        # setuptools does not know that the extension depends on the library.
        self.force = True
        super().build_extension(extension)

    def compile_library(self, cflags: list[str]) -> list[str]:
        def compile_one(source: Path) -> str:
            objects: list[str] = self.compiler.compile(
                [str(source)],
                output_dir=self.build_temp,
                include_dirs=[str(LIBRARY / "include"), str(LIBRARY / "lib")],
                # Python builds with NDEBUG, but the library's assertions guard the stored data.
                extra_postargs=[*LANGUAGE, "-UNDEBUG", "-fvisibility=hidden", *cflags],
            )
            return objects[0]

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return list(pool.map(compile_one, sorted(LIBRARY.glob("lib/**/*.c"))))


class SdistWithLibrary(sdist):  # type: ignore
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        for source in (path for pattern in LIBRARY_FILES for path in LIBRARY.glob(pattern)):
            copy = Path(base_dir, "library", source.relative_to(LIBRARY))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)


setup(
    version=version(),
    cmdclass={"build_ext": BuildWithLibrary, "sdist": SdistWithLibrary},
    include_package_data=False,
    options={"build": {"build_base": str(LIBRARY / "build/python/setuptools")}},
    ext_modules=[
        Extension(
            "libmq._native",
            sources=sorted(f"native/{path.name}" for path in HERE.glob("native/*.c")),
            include_dirs=[str(LIBRARY / "include")],
            # The module exports only its entry point, so another libmq in the process is harmless.
            extra_compile_args=[*LANGUAGE, "-fvisibility=hidden"],
            extra_link_args=["-pthread", "-Wl,--exclude-libs,ALL"],
        )
    ],
)
