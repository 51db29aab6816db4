include(cpu.cmake)
