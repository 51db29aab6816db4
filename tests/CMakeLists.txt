find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Each test has a label, which is the name that ./check knows it by. The target LABEL_tests builds what the tests
# with that label need.
function(varve_label_needs label)
  if(NOT TARGET ${label}_tests)
    add_custom_target(${label}_tests)
  endif()
  add_dependencies(${label}_tests ${ARGN})
endfunction()

# varve_test(NAME [LABEL LABEL] [COST SECONDS] SOURCES ... USES ... [DISCOVERY ...]) declares the program NAME_test.
# The label is NAME unless given. ctest starts the tests with the highest cost first, so that no core idles at the end.
# DISCOVERY has further options for gtest_discover_tests.
function(varve_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL;COST" "SOURCES;USES;DISCOVERY")
  if(NOT arg_LABEL)
    set(arg_LABEL ${name})
  endif()
  list(TRANSFORM arg_COST PREPEND "COST;")
  add_executable(${name}_test ${arg_SOURCES})
  # Optimising the tests would take far longer than running them.
  target_compile_options(${name}_test PRIVATE ${varve_least_optimised})
  target_link_libraries(${name}_test PRIVATE ${arg_USES} varve_test_support GTest::gmock_main)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES ${arg_DISCOVERY}
                       PROPERTIES LABELS ${arg_LABEL} ENVIRONMENT RC_PARAMS=seed=1 ${arg_COST})
  varve_label_needs(${arg_LABEL} ${name}_test)
endfunction()

# varve_python_test(NAME SCRIPT LABEL LABEL [COST SECONDS] [ARGUMENTS ...] [NEEDS TARGET...]) declares a test that runs
# a script of unittest's, with the program in VARVE_PROGRAM. Varve needs no Python, so without it the test is skipped,
# as it is when the script exits with 77. The option -v makes unittest name the tests that it skips. The test also
# has the label `python`.
function(varve_python_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "LABEL;COST" "ARGUMENTS;NEEDS")
  list(TRANSFORM arg_COST PREPEND "COST;")
  add_test(NAME ${name} COMMAND sh -c "command -v python3 || exit 77; exec python3 -B \"$0\" \"$@\" -v"
                                ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${arg_ARGUMENTS})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABEL};python" SKIP_RETURN_CODE 77 TIMEOUT 600
                                          ENVIRONMENT VARVE_PROGRAM=$<TARGET_FILE:varve> ${arg_COST})
  varve_label_needs(${arg_LABEL} varve ${arg_NEEDS})
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
if(WIN32)
  # The others simulate GPUs, or drive programs from outside as only Linux can. .ci/windows points those at varve.exe.
  list(FILTER lists INCLUDE REGEX "/(base|cpu|engine|gguf|hub|image|model|ops|platform|quant|server|support|text)/[^/]*$")
endif()
foreach(list ${lists})
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
if(VARVE_CUDA AND VARVE_HIP)
  add_subdirectory(gpu/modules)
endif()

if(VARVE_SANITIZE STREQUAL thread)
  include(ThreadSanitizer.cmake)
endif()
