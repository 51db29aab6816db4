# Builds GPU kernels as modules, which the program holds as data and hands to a driver that it loads at run time.
#
# A file of kernels is compiled twice. The GPU's compiler makes images of its kernels. The host's compiler makes the
# code that launches them, with a table that leads from each kernel's address on the host to its symbol in the images.
# So the host's code can be for Windows, which the GPU's compilers cannot build for on Linux.

set(VARVE_KERNELS_FROM "" CACHE PATH "A build folder with the same options for GPUs, whose images this build takes")
if((VARVE_CUDA OR VARVE_HIP) AND NOT VARVE_KERNELS_FROM)
  # A cross compiler's tools have a prefix.
  string(REGEX REPLACE "(nm)$" c++filt demangler "${CMAKE_NM}")
  find_program(VARVE_DEMANGLER NAMES ${demangler} c++filt llvm-cxxfilt REQUIRED)
endif()
set(list_kernels ${CMAKE_COMMAND} -DDEMANGLER=${VARVE_DEMANGLER})
set(list_kernels_script ${CMAKE_CURRENT_LIST_DIR}/ListKernels.cmake)

# Sets images_folder to where the images of the current folder's modules lie.
macro(varve_find_images)
  set(images_folder ${CMAKE_CURRENT_BINARY_DIR})
  if(VARVE_KERNELS_FROM)
    cmake_path(RELATIVE_PATH images_folder BASE_DIRECTORY ${PROJECT_BINARY_DIR})
    cmake_path(ABSOLUTE_PATH images_folder BASE_DIRECTORY ${VARVE_KERNELS_FROM})
  endif()
endmacro()

# varve_embed_module(SOURCES_VARIABLE FILE TARGET DEFINITIONS ARCHITECTURE=IMAGE...) adds the host's side of the file of
# kernels FILE, whose namespace is TARGET.
function(varve_embed_module result file target definitions)
  cmake_path(GET file STEM name)
  set(section .rodata)
  if(WIN32)
    set(section [[.rdata,\"dr\"]])
  endif()
  set(table ${images_folder}/${name}_kernels.inc)
  foreach(variable assembly image_files images labels)
    set(${variable} "")
  endforeach()
  foreach(pair ${ARGN})
    string(REGEX MATCH "^([^=]*)=(.*)$" pair ${pair})
    set(label varve_${name}_image_${CMAKE_MATCH_1})
    list(APPEND image_files ${CMAKE_MATCH_2})
    string(APPEND labels "extern \"C\" const char ${label}[];\n")
    string(APPEND images "{\"${CMAKE_MATCH_1}\", ${label}}, ")
    string(APPEND assembly "asm(\".section ${section}\\n.balign 64\\n.globl ${label}\\n${label}:\\n"
                           ".incbin \\\"${CMAKE_MATCH_2}\\\"\\n.text\");\n")
  endforeach()

  set(data ${CMAKE_CURRENT_BINARY_DIR}/${name}_images.cpp)
  file(CONFIGURE OUTPUT ${data} CONTENT "@assembly@" @ONLY)
  set_source_files_properties(${data} PROPERTIES OBJECT_DEPENDS "${image_files}")

  set(host ${CMAKE_CURRENT_BINARY_DIR}/${name}_module.cpp)
  file(CONFIGURE OUTPUT ${host} @ONLY CONTENT [[
#include "@file@"
#include "backends/gpu/driver/module.h"

@labels@
namespace varve::gpu::@target@ {
namespace {

const Module kModule{{@images@}, {
#include "@table@"
}};
const bool kIsModuleAdded = add_module(kModule);

}  // namespace
}  // namespace varve::gpu::@target@
]])
  set_source_files_properties(${host} PROPERTIES OBJECT_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/${file};${table}"
                                                 COMPILE_DEFINITIONS "${definitions}" COMPILE_OPTIONS -fno-strict-aliasing)
  set(${result} ${${result}} ${data} ${host} PARENT_SCOPE)
endfunction()

if(VARVE_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
endif()
if(VARVE_HIP)
  include(${CMAKE_CURRENT_LIST_DIR}/Hip.cmake)
endif()
