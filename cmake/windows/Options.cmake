# Compiler settings for Windows.

if(VARVE_MPI)
  message(FATAL_ERROR "The build for Windows runs on one machine: turn off VARVE_MPI")
endif()
if((VARVE_CUDA OR VARVE_HIP) AND NOT VARVE_KERNELS_FROM)
  message(FATAL_ERROR "The build for Windows takes its GPU kernels from one for Linux: set VARVE_KERNELS_FROM")
endif()

enable_language(RC)
add_compile_definitions(_WIN32_WINNT=0x0A00 NOGDI NOMINMAX WIN32_LEAN_AND_MEAN)
# GCC cannot align the stack to more than 16 bytes here, yet spills AVX registers as if it had (GCC bug 54412).
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wa,-muse-unaligned-vector-move>)
# The limits on nesting are set for the 8 MiB of stack that each thread has on Linux.
add_link_options(-static-libgcc -static-libstdc++ LINKER:--stack,8388608 LINKER:--no-insert-timestamp)
# The runtime's libraries come with debugging data, which is slow to link.
add_link_options($<$<CONFIG:Release>:LINKER:--strip-debug>)
