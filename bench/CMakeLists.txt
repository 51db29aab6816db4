include(cpu.cmake)
include(server.cmake)
include(text.cmake)
add_subdirectory(gpu)
