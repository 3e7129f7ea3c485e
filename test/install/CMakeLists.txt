# Builds hello.c in each way that a CMake project can find libmq.
cmake_minimum_required(VERSION 3.13)
project(hello C)

foreach(version 0.999 1)
  find_package(libmq ${version} QUIET)
  if(libmq_FOUND)
    message(FATAL_ERROR "libmq ${libmq_VERSION} was taken for ${version}")
  endif()
endforeach()

find_package(libmq 0.1 REQUIRED)
find_package(libmq ${libmq_VERSION} EXACT REQUIRED) # a second call must do no harm
add_executable(hello-shared hello.c)
target_link_libraries(hello-shared PRIVATE libmq::libmq)
add_executable(hello-static hello.c)
target_link_libraries(hello-static PRIVATE libmq::static)

if(WITH_PKG_CONFIG)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(LIBMQ REQUIRED IMPORTED_TARGET libmq)
  add_executable(hello hello.c)
  target_link_libraries(hello PRIVATE PkgConfig::LIBMQ)
endif()
