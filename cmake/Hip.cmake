# Compiles kernels for AMD GPUs into modules. Each generation has one, with a code object for each architecture.

find_package(Boost CONFIG REQUIRED)
set(VARVE_ROCM /opt/rocm CACHE PATH "Where ROCm is installed")
set(VARVE_HIP_ARCHITECTURES gfx906 gfx1030 gfx1100 gfx1200 gfx1201 CACHE STRING "The AMD GPUs to build for")
find_program(VARVE_HIP_COMPILER clang++ HINTS ${VARVE_ROCM}/llvm/bin ${VARVE_ROCM}/lib/llvm/bin REQUIRED
             DOC "A clang that compiles HIP")

# Sets hip_generations, and gfxN_architectures for each generation N.
foreach(architecture ${VARVE_HIP_ARCHITECTURES})
  if(NOT architecture MATCHES "^gfx(906)$|^gfx(103)[0124]$|^gfx(11)[05][0-3]$|^gfx(12)0[01]$")
    message(FATAL_ERROR "Varve has no kernels for ${architecture}: it needs gfx906, gfx103x, gfx11 or gfx12")
  endif()
  set(generation ${CMAKE_MATCH_1}${CMAKE_MATCH_2}${CMAKE_MATCH_3}${CMAKE_MATCH_4})
  list(APPEND hip_generations ${generation})
  list(APPEND gfx${generation}_architectures ${architecture})
endforeach()
list(REMOVE_DUPLICATES hip_generations)

add_library(varve_hip_headers INTERFACE)
# The headers come last in the search, since a distribution's ROCm shares its folder with the system's C library. Their
# overloads for C++ would leave some functions without a single type.
target_compile_options(varve_hip_headers INTERFACE -idirafter${VARVE_ROCM}/include -D__HIP_PLATFORM_AMD__
                       -D__HIP_DISABLE_CPP_FUNCTIONS__)

# Decoded experts give equal bits everywhere: nothing is fused, subnormals are kept, and division is exact.
set(hip_flags -x hip -std=c++20 -O3 -fno-strict-aliasing --cuda-device-only --no-gpu-bundle-output
    --rocm-path=${VARVE_ROCM} -idirafter${VARVE_ROCM}/include
    -ffp-contract=off -fno-gpu-flush-denormals-to-zero -fhip-fp32-correctly-rounded-divide-sqrt
    -idirafter${Boost_INCLUDE_DIRS} -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include)
# The kernels see the C and C++ libraries of the compiler that builds everything else.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-sysroot OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET libgcc PARENT_PATH gcc_folder)
  list(APPEND hip_flags --gcc-install-dir=${gcc_folder} --sysroot=${sysroot}/)
endif()

# varve_hip_module(SOURCES_VARIABLE GENERATION) makes a module of the file gfxGENERATION.hip in the build folder.
function(varve_hip_module result generation)
  varve_find_images()
  set(stem ${images_folder}/gfx${generation})
  set(definitions VARVE_AMD=${generation} VARVE_TARGET=on_gfx${generation})
  list(TRANSFORM definitions PREPEND -D OUTPUT_VARIABLE define)
  set(images "")
  foreach(architecture ${gfx${generation}_architectures})
    set(code ${images_folder}/${architecture}.hsaco)
    list(APPEND images ${architecture}=${code})
    if(NOT VARVE_KERNELS_FROM)
      add_custom_command(OUTPUT ${code} DEPENDS ${stem}.hip DEPFILE ${code}.d VERBATIM
        COMMAND ${CMAKE_HIP_COMPILER_LAUNCHER} ${VARVE_HIP_COMPILER} ${hip_flags} ${define} --offload-arch=${architecture}
                -MD -MF ${code}.d -c ${stem}.hip -o ${code}
        COMMENT "Building the HIP kernels for ${architecture}")
    endif()
  endforeach()
  if(NOT VARVE_KERNELS_FROM)
    add_custom_command(OUTPUT ${stem}_kernels.inc DEPENDS ${code} ${list_kernels_script} VERBATIM
      COMMAND ${list_kernels} -DCODE=${code} -DOUTPUT=${stem}_kernels.inc -P ${list_kernels_script})
  endif()
  varve_embed_module(${result} gfx${generation}.hip on_gfx${generation} "${definitions}" ${images})
  return(PROPAGATE ${result})
endfunction()
