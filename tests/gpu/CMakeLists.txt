varve_test(gpu COST 3 SOURCES kernel_count_test.cpp subjects.cpp USES varve_op_tests varve_gpu varve_gpu_simulator)

# To save time, ctest leaves the largest cases to NVIDIA's simulator, and those of attention to gfx906. The program
# itself runs them all.
set(largest "*RealShapes*:*ExpertsTest.*BitsForEveryType*:*AttentionTest.Thirty*/gfx1*")
varve_test(amd COST 3 SOURCES amd_subjects.cpp USES varve_op_tests varve_gpu_amd_simulators
           DISCOVERY TEST_FILTER -${largest})

# gpu_host_test covers the host's side of a GPU. Its copy of the runtime runs on a stand-in driver, and takes the
# place of the library's.
set(runtime gpus.cpp driver/driver.cpp runtime/stream.cpp)
list(TRANSFORM runtime PREPEND ${gpu_folder}/)
set_source_files_properties(${runtime} runtime_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# These tests derive from the simulator's back end.
set_source_files_properties(gpu_check_test.cpp host_test.cpp PROPERTIES
  COMPILE_DEFINITIONS "VARVE_SIMULATOR;VARVE_TARGET=on_simulator")
varve_test(gpu_host LABEL gpu COST 3 SOURCES cpu_layers_test.cpp gpu_check_test.cpp host_test.cpp runtime_test.cpp ${runtime}
           USES varve_gpu_simulator varve_engine_test_support)
