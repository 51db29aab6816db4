file(GLOB_RECURSE support CONFIGURE_DEPENDS support/*.cpp)
add_library(varve_engine_test_support STATIC ${support})
target_link_libraries(varve_engine_test_support PUBLIC varve_engine varve_test_support)

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "^(accuracy|support)/")
varve_test(engine SOURCES ${sources} USES varve_engine_test_support)

# accuracy/ runs whole models, which is too slow under the sanitizers. On the simulated GPU it takes minutes.
file(GLOB_RECURSE on_devices CONFIGURE_DEPENDS accuracy/*.cpp)
set(on_simulator ${on_devices})
set(simulator_tests "/(simulator|lookahead|offload|cpu_expert_worker)_test\\.cpp$")
list(FILTER on_devices EXCLUDE REGEX ${simulator_tests})
list(FILTER on_simulator INCLUDE REGEX ${simulator_tests})
varve_test(accuracy COST 10 SOURCES ${on_devices} USES varve_engine_test_support varve_gpu)
varve_test(simulated COST 20 SOURCES ${on_simulator}
           USES varve_gpu_simulator varve_gpu_amd_simulators varve_engine_test_support)
