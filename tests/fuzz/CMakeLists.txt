# NAME_fuzz.cpp is a libFuzzer target. It starts from the files in NAME_seeds/ and the words in NAME.dict, where
# those exist, and keeps what it finds in the build folder.
set(VARVE_FUZZ_SECONDS 20 CACHE STRING "How long ctest runs each fuzz target")

file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
add_custom_target(fuzzers)
foreach(source ${sources})
  cmake_path(GET source STEM target)
  if(VARVE_FUZZ)
    add_executable(${target} ${source})
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${target})

    string(REGEX REPLACE "_fuzz.cpp$" "" stem ${source})
    file(GLOB seeds ${stem}_seeds)
    file(GLOB dictionary ${stem}.dict)
    list(TRANSFORM dictionary PREPEND -dict=)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${target}_corpus)
    # A schema may spend its whole budget of work, which under the sanitizers takes long.
    set(timeout $<IF:$<STREQUAL:${target},schema_fuzz>,120,10>)
    add_test(NAME ${target} COMMAND ${target} -seed=1 -max_total_time=${VARVE_FUZZ_SECONDS} -timeout=${timeout}
                                    -malloc_limit_mb=512 ${dictionary} ${target}_corpus ${seeds})
    set_tests_properties(${target} PROPERTIES LABELS fuzz)
  else()
    # Compiled by every build, so that a change of interface cannot leave it behind.
    add_library(${target} OBJECT ${source})
    target_compile_options(${target} PRIVATE -O0)
  endif()
  target_link_libraries(${target} PRIVATE varve_gguf varve_text)
endforeach()

find_package(Boost CONFIG REQUIRED)
target_link_libraries(request_fuzz PRIVATE varve_routes varve_engine Boost::headers)
target_include_directories(request_fuzz PRIVATE ..)
target_compile_definitions(request_fuzz PRIVATE VARVE_DEMO="${PROJECT_SOURCE_DIR}/demo/tiny-flash-Q4.gguf")
target_compile_definitions(schema_fuzz PRIVATE VARVE_DEMO="${PROJECT_SOURCE_DIR}/demo/tiny-flash-Q4.gguf")
