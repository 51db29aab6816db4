# Not a program: each back end's tests link these, and say what to run them on.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(varve_op_tests OBJECT ${sources})
target_compile_options(varve_op_tests PRIVATE -O1)
target_link_libraries(varve_op_tests PUBLIC varve_ops varve_test_support)
