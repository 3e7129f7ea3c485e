# Builds hello.c as a project that knows libmq only through pkg-config would.
cmake_minimum_required(VERSION 3.13)
project(hello C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBMQ REQUIRED IMPORTED_TARGET libmq)

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE PkgConfig::LIBMQ)
