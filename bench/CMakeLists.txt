include(cpu.cmake)
include(server.cmake)
