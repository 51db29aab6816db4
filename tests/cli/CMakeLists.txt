file(GLOB sources CONFIGURE_DEPENDS *.cpp)
varve_test(cli SOURCES ${sources} USES varve_engine_test_support util)
add_dependencies(cli_test varve varve_example varve_tour)
target_compile_definitions(cli_test PRIVATE VARVE_PROGRAM="$<TARGET_FILE:varve>"
                                            VARVE_EXAMPLE="$<TARGET_FILE:varve_example>"
                                            VARVE_TOUR="$<TARGET_FILE:varve_tour>"
                                            VARVE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
