add_executable(cpu_bench cpu_bench.cpp ${PROJECT_SOURCE_DIR}/tests/ops/random_inputs.cpp)
target_include_directories(cpu_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cpu_bench PRIVATE varve_cpu)
