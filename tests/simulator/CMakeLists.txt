# The GPU kernels, compiled as plain C++.
set(CMAKE_UNITY_BUILD OFF)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
varve_layer(gpu_lanes SOURCES host_cache.cpp lanes.cpp wmma.cpp USES varve_base PRIVATE Boost::context)
# The simulator spends its time on fused products, and on finding the running lane.
set(for_this_machine -ftls-model=initial-exec)
include(CheckSourceRuns)
check_source_runs(CXX [[int main() { return !__builtin_cpu_supports("x86-64-v3"); }]] VARVE_HAS_AVX2)
if(VARVE_HAS_AVX2)
  list(APPEND for_this_machine -march=x86-64-v3)
endif()
target_compile_options(varve_gpu_lanes PRIVATE ${for_this_machine})
target_include_directories(varve_gpu_lanes PUBLIC ${PROJECT_SOURCE_DIR}/tests)
set_source_files_properties(wmma.cpp PROPERTIES
  COMPILE_DEFINITIONS VARVE_WMMA_TABLES="${PROJECT_SOURCE_DIR}/tests/fixtures/wmma")
set_source_files_properties(${gpu_kernels} PROPERTIES LANGUAGE CXX)

# varve_simulator(NAME DEFINITIONS SOURCES...) declares the library varve_gpu_NAME.
function(varve_simulator name definitions)
  varve_layer(gpu_${name} SOURCES ${ARGN} USES varve_ops varve_gpu_lanes)
  target_compile_definitions(varve_gpu_${name} PRIVATE VARVE_SIMULATOR VARVE_TARGET=on_${name} ${definitions})
  target_compile_options(varve_gpu_${name} PRIVATE ${for_this_machine})
  # Kernels view shared memory through several types. A load that would fault on a GPU for its alignment traps here.
  target_compile_options(varve_gpu_${name} PRIVATE -fno-strict-aliasing -fsanitize=alignment -fsanitize-trap=alignment)
endfunction()

set(kernels ${nvidia_kernels})
if(VARVE_LARGE_BATCHES)
  # ThreadSanitizer.cmake instruments one kernel, which therefore stays apart.
  set(apart ${gpu_folder}/kernels/experts/misses.cu)
  list(REMOVE_ITEM kernels ${apart})
  varve_join(${CMAKE_CURRENT_BINARY_DIR}/nvidia.cpp ${kernels})
  set(kernels ${CMAKE_CURRENT_BINARY_DIR}/nvidia.cpp ${apart})
endif()
varve_simulator(simulator "" ${kernels} ${gpu_host_sources} stream.cpp)

varve_layer(gpu_amd_simulators SOURCES amd_simulators.cpp USES varve_gpu_lanes)
foreach(generation 906 103 11 12)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/gfx${generation}.cpp)
  varve_amd_source(${generation} ${joined} stream.cpp)
  varve_simulator(simulated_gfx${generation} VARVE_AMD=${generation} ${joined})
  target_link_libraries(varve_gpu_amd_simulators PUBLIC varve_gpu_simulated_gfx${generation})
endforeach()
