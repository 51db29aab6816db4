# Compiler settings, and the helper that declares a layer.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The name of the folders that hold this system's own code.
set(varve_system posix)
if(WIN32)
  set(varve_system windows)
  include(cmake/windows/Options.cmake)
endif()

# UnityBatches.cmake chooses the batches. This setting stays out of the cache, where it would reach a project that
# takes Varve in.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
# g++ takes a batched source file for a header, where this would matter.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

# Decoded experts give equal bits everywhere, so the compiler may never fuse a multiply and an add.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-Wall;-Wextra>")
# Ops take their arguments by name, and a field left out is empty on purpose.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>")

# For Windows, g++ compiles faster with a little inlining than with none, since each function takes a section.
set(varve_least_optimised $<IF:$<BOOL:${WIN32}>,-Og,-O0>)

if(VARVE_SANITIZE STREQUAL thread)
  # tests/ThreadSanitizer.cmake chooses the code to instrument.
  add_link_options(-fsanitize=thread)
elseif(VARVE_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${VARVE_SANITIZE};-fno-sanitize-recover=all;-O1;-g1>")
  # With sanitizers, g++ gives this warning wrongly inside the standard library.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>)
  add_link_options(-fsanitize=${VARVE_SANITIZE})
endif()

# varve_layer(NAME SOURCES ... [USES ...] [PRIVATE ...]) declares the static library varve_NAME.
function(varve_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATE")
  add_library(varve_${name} STATIC ${arg_SOURCES})
  target_include_directories(varve_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(varve_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
  # Counting comparisons would only slow the arithmetic.
  if(VARVE_FUZZ AND name MATCHES "^(base|gguf|text|model|web|routes)$")
    target_compile_options(varve_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# varve_join(OUTPUT SOURCES...) writes one source file that holds all the others.
function(varve_join output)
  set(script ${PROJECT_SOURCE_DIR}/cmake/JoinSources.cmake)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ REGEX "^[^/]")
  add_custom_command(OUTPUT ${output} DEPENDS ${ARGN} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} "-DSOURCES=${ARGN}" -P ${script})
endfunction()
