# Varve needs no Python, so without it this test is skipped.
add_test(NAME run_script COMMAND sh -c "command -v python3 || exit 77; exec python3 \"$0\""
                                 ${CMAKE_CURRENT_SOURCE_DIR}/run_script_test.py)
set_tests_properties(run_script PROPERTIES LABELS tools SKIP_RETURN_CODE 77)

add_test(NAME abba COMMAND sh -c "command -v python3 || exit 77; exec python3 \"$0\" \"$1\""
                           ${CMAKE_CURRENT_SOURCE_DIR}/abba_test.py $<TARGET_FILE:varve>)
set_tests_properties(abba PROPERTIES LABELS tools SKIP_RETURN_CODE 77)

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.cmake)
set_tests_properties(layers PROPERTIES LABELS tools)
