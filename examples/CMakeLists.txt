add_executable(varve_example ask.cpp)
target_link_libraries(varve_example PRIVATE varve::varve)
