# With -DVARVE_SANITIZE=thread, this instruments the code that starts threads or shares state between them, and declares
# threads_test. All other code is compiled as in a plain build, so ccache can supply its objects.

file(GLOB_RECURSE engine_tests CONFIGURE_DEPENDS engine/threads/*.cpp)
if(NOT engine_tests)
  message(FATAL_ERROR "ThreadSanitizer should run the tests in tests/engine/threads, which are gone")
endif()
set(other_tests base/call_queue_test.cpp base/thread_pool_test.cpp engine/accuracy/cpu_expert_worker_test.cpp
                engine/kv/disk_cache_test.cpp support/planted_race_test.cpp)
varve_test(threads SOURCES ${engine_tests} ${other_tests} USES varve_gpu_simulator varve_engine_test_support)

# Asio has fences, which the sanitizer ignores. It also locks a mutex, which the sanitizer sees.
set(instrument -fsanitize=thread -Og -g1 -Wno-tsan -Wno-maybe-uninitialized)
# All of text/ is among these, and not just the token mask: its static tables are built by the first request that needs
# them, which looks like a race unless the sanitizer sees the guard.
foreach(target varve_platform varve_base varve_text varve_engine varve_engine_test_support threads_test)
  target_compile_options(${target} PRIVATE ${instrument})
endforeach()

# This kernel is the GPU's end of the CPU expert worker's queue. The sanitizer's record of calls cannot follow the
# fibers that the simulator runs it on.
set(misses ${gpu_folder}/kernels/experts/misses.cu)
if(NOT misses IN_LIST gpu_kernels)
  message(FATAL_ERROR "ThreadSanitizer should see ${misses}, which is gone")
endif()
set_property(SOURCE ${misses} TARGET_DIRECTORY varve_gpu_simulator
             PROPERTY COMPILE_OPTIONS ${instrument} -O1 --param=tsan-instrument-func-entry-exit=0)
