# The sources of the GPU back end for each target. The tests compile them again, for the simulator.

set(gpu_folder ${PROJECT_SOURCE_DIR}/src/backends/gpu)
file(GLOB_RECURSE gpu_kernels CONFIGURE_DEPENDS ${gpu_folder}/kernels/*.cu)
set(gpu_host_sources runtime/context.cpp kernel_backend.cpp runtime/weight_upload.cpp)
list(TRANSFORM gpu_host_sources PREPEND ${gpu_folder}/)

set(nvidia_kernels ${gpu_kernels})
list(FILTER nvidia_kernels EXCLUDE REGEX "/dot_matmul\\.cu$")

# varve_amd_source(GENERATION OUTPUT SOURCES...) writes one file that holds the generation's kernels and SOURCES.
function(varve_amd_source generation output)
  # Attention on tiles is built around NVIDIA's layout, and gfx906 and RDNA 2 have no matrix units.
  set(unused_product dot_matmul)
  if(generation MATCHES "^(906|103)$")
    set(unused_product "matmul|matmul_plan")
  endif()
  list(FILTER gpu_kernels EXCLUDE REGEX "/(attend_gathering|attend_decode|attend_prefill|hopper_.*|${unused_product})\\.cu$")
  varve_join(${output} ${gpu_kernels} ${gpu_host_sources} ${ARGN})
endfunction()
