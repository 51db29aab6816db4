add_executable(cpu_bench cpu_bench.cpp)
target_link_libraries(cpu_bench PRIVATE varve_cpu varve_workbench)
