cmake_minimum_required(VERSION 3.25)
project(varve VERSION 0.1.0 LANGUAGES CXX)

option(VARVE_PROGRAMS "Build and install the programs too, and not just the library" ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
cmake_dependent_option(VARVE_TESTS "Build the tests and the kernel benchmarks" ${PROJECT_IS_TOP_LEVEL}
                       VARVE_PROGRAMS OFF)
option(VARVE_CUDA "Build the CUDA back end" OFF)
option(VARVE_HOPPER "Use the matrix instructions that only Hopper has, on that GPU" ON)
option(VARVE_HIP "Build the HIP back end, for AMD GPUs" OFF)
option(VARVE_MPI "Let the program run across hosts, under Open MPI" OFF)
option(VARVE_QUICK "Optimise only the layers that do arithmetic, for a build that is only tested" OFF)
option(VARVE_LARGE_BATCHES "Compile in few, large batches, for a build that is made only once" OFF)
option(VARVE_FUZZ "Build the fuzz targets; needs clang" OFF)
set(VARVE_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

include(cmake/Options.cmake)
include(cmake/GpuSources.cmake)
include(cmake/GpuModules.cmake)
include(cmake/UnityBatches.cmake)

# Each layer may include only those before it.
foreach(layer platform base quant gguf image text ops backends/cpu backends/gpu selftest model engine)
  add_subdirectory(src/${layer})
endforeach()
target_compile_features(varve_engine INTERFACE cxx_std_20)

if(VARVE_PROGRAMS)
  foreach(layer hub server diagnostics cli)
    add_subdirectory(src/${layer})
  endforeach()
  # These only parse, print and wait, so -O2 would only make them slower to compile.
  foreach(target varve varve-pull varve_diagnostics varve_hub)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endforeach()
  add_subdirectory(examples)
  include(cmake/Install.cmake)
else()
  # A project that takes Varve in builds only what it links.
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
endif()

if(VARVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT WIN32)
    add_subdirectory(bench)
  endif()
endif()

if(VARVE_QUICK)
  include(cmake/QuickBuild.cmake)
endif()
varve_batch_targets(${PROJECT_SOURCE_DIR})
