file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(varve_engine_test_support STATIC ${support})
target_link_libraries(varve_engine_test_support PUBLIC varve_engine varve_test_support)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
varve_test(engine SOURCES ${sources} USES varve_engine_test_support)

# Whole models on every device: too slow to run under the sanitizers.
varve_test(accuracy SOURCES accuracy/reference_test.cpp accuracy/fast_device_test.cpp accuracy/compact_test.cpp
           USES varve_engine_test_support varve_gpu)
varve_test(simulated SOURCES accuracy/simulator_test.cpp accuracy/offload_test.cpp
           USES varve_gpu_simulator varve_gpu_amd_simulators varve_engine_test_support)
