include(cpu.cmake)
include(server.cmake)
include(text.cmake)
add_subdirectory(gpu)

add_executable(cache_bench cache_bench.cpp)
target_link_libraries(cache_bench PRIVATE varve_engine_test_support)
