# Compiles kernels for NVIDIA GPUs into modules. Each is one fat binary, with the code for every architecture.

find_package(Boost CONFIG REQUIRED)
find_program(CMAKE_CUDA_COMPILER nvcc HINTS /usr/local/cuda/bin REQUIRED)
file(REAL_PATH ${CMAKE_CUDA_COMPILER} nvcc)
cmake_path(GET nvcc PARENT_PATH nvcc_folder)
find_path(VARVE_CUDA_HEADERS cuda.h HINTS ${nvcc_folder}/../include ${nvcc_folder}/../targets/x86_64-linux/include
          NO_CMAKE_PATH REQUIRED)
add_library(varve_cuda_headers INTERFACE)
# The toolkit's headers must come before any other toolkit's. But a distribution's share their folder with the
# system's C library, so those come last.
string(REGEX REPLACE "^-isystem/usr/include$" -idirafter/usr/include find_headers -isystem${VARVE_CUDA_HEADERS})
target_compile_options(varve_cuda_headers INTERFACE ${find_headers})

# Decoded experts give equal bits everywhere, so nothing is fused.
set(nvcc_flags -fatbin -std=c++20 -O3 --fmad=false --expt-relaxed-constexpr -ccbin ${CMAKE_CXX_COMPILER}
    -Xfatbin=-compress-all -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
    -Xcompiler=-idirafter${Boost_INCLUDE_DIRS})
separate_arguments(more_flags NATIVE_COMMAND "${CMAKE_CUDA_FLAGS}")
list(APPEND nvcc_flags ${more_flags})

set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "The NVIDIA GPUs to build for, such as 86-real;89-real")
# Hopper's own matrix instructions need the target with the "a".
if(VARVE_HOPPER)
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90(-real)?$" "90a-real")
endif()
foreach(architecture ${CMAKE_CUDA_ARCHITECTURES})
  if(NOT architecture MATCHES "^([0-9]+[af]?)(-real|-virtual)?$")
    message(FATAL_ERROR "CMAKE_CUDA_ARCHITECTURES needs numbers such as 86-real, not ${architecture}")
  endif()
  if(NOT CMAKE_MATCH_2 STREQUAL -virtual)
    list(APPEND nvcc_flags -gencode=arch=compute_${CMAKE_MATCH_1},code=sm_${CMAKE_MATCH_1})
  endif()
  if(NOT CMAKE_MATCH_2 STREQUAL -real)
    list(APPEND nvcc_flags -gencode=arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1})
  endif()
endforeach()

# varve_cuda_module(SOURCES_VARIABLE NAME FILE...) makes one module of the files, and adds its host's side.
function(varve_cuda_module result name)
  varve_join(${CMAKE_CURRENT_BINARY_DIR}/${name}.cu ${ARGN})
  varve_find_images()
  set(stem ${images_folder}/${name})
  if(NOT VARVE_KERNELS_FROM)
    # The fat binary is compressed, so the kernels' names come from the PTX that nvcc made on the way.
    add_custom_command(OUTPUT ${stem}.fatbin ${stem}_kernels.inc DEPENDS ${stem}.cu ${list_kernels_script}
      DEPFILE ${stem}.d VERBATIM COMMENT "Building the CUDA kernels of ${name}.cu"
      COMMAND ${CMAKE_COMMAND} -E rm -rf ${stem}.steps
      COMMAND ${CMAKE_COMMAND} -E make_directory ${stem}.steps
      COMMAND ${CMAKE_CUDA_COMPILER} ${nvcc_flags} --keep --keep-dir ${stem}.steps -MD -MF ${stem}.d ${stem}.cu
              -o ${stem}.fatbin
      COMMAND ${list_kernels} -DCODE=${stem}.steps/*.ptx -DOUTPUT=${stem}_kernels.inc -P ${list_kernels_script}
      COMMAND ${CMAKE_COMMAND} -E rm -rf ${stem}.steps)
  endif()
  varve_embed_module(${result} ${name}.cu on_cuda "" =${stem}.fatbin)
  return(PROPAGATE ${result})
endfunction()
