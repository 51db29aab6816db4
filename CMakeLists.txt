cmake_minimum_required(VERSION 3.25)
project(varve VERSION 0.1.0 LANGUAGES CXX)

option(VARVE_TESTS "Build the tests and the kernel benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(VARVE_CUDA "Build the CUDA back end" OFF)
option(VARVE_HIP "Build the HIP back end, for AMD cards" OFF)
option(VARVE_FUZZ "Build the fuzz targets; needs clang" OFF)
set(VARVE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Options.cmake)

# Each layer may include only those before it.
foreach(layer base quant gguf text ops cpu gpu selftest model engine hub server cli)
  add_subdirectory(src/${layer})
endforeach()
add_subdirectory(examples)

if(VARVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
