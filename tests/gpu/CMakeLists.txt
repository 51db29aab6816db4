varve_test(gpu SOURCES subjects.cpp USES varve_op_tests varve_gpu varve_gpu_simulator)

# To save time, ctest leaves the largest cases to NVIDIA's simulator, and those of attention to gfx906. The program
# itself runs them all.
set(largest "*RealShapes*:*ExpertsTest.Generated*EveryType*:*AttentionTest.Thirty*/gfx1?")
varve_test(amd SOURCES amd_subjects.cpp USES varve_op_tests varve_gpu_amd_simulators DISCOVERY TEST_FILTER -${largest})

if(VARVE_HIP)
  add_library(idle_runtime MODULE idle_runtime.hip)
  set_source_files_properties(idle_runtime.hip PROPERTIES LANGUAGE CXX SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(idle_runtime PRIVATE $<COMPILE_ONLY:varve_hip_runtime>)
endif()
