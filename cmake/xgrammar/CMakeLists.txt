# Builds xgrammar's C++ library from its source package, once, for every build folder to share.
# Its own project asks for -O3 with link-time optimisation, which each of our links would pay for again.
cmake_minimum_required(VERSION 3.25)
project(xgrammar LANGUAGES CXX)

set(SOURCE "" CACHE PATH "The unpacked source package")

file(GLOB_RECURSE sources ${SOURCE}/cpp/*.cc)
list(FILTER sources EXCLUDE REGEX "/cpp/tvm_ffi/[a-z_]+\\.cc$")
add_library(xgrammar STATIC ${sources})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 POSITION_INDEPENDENT_CODE ON)
target_include_directories(xgrammar PRIVATE ${SOURCE}/include ${SOURCE}/3rdparty/picojson
                                            ${SOURCE}/3rdparty/dlpack/include)
# Its errors and warnings go to src/text/token_mask.cpp, and not to standard error.
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0
                                            XGRAMMAR_ENABLE_INTERNAL_CHECK=0)

# What reads a schema runs once for a request and is most of the source, so only the rest is optimised.
set(matching ${sources})
list(FILTER matching INCLUDE REGEX "/(earley_parser|grammar_matcher|grammar_compiler|grammar_functor|fsm|tokenizer_info)\\.cc$")
set_source_files_properties(${matching} PROPERTIES COMPILE_OPTIONS -O2)

install(DIRECTORY ${SOURCE}/include/xgrammar ${SOURCE}/3rdparty/dlpack/include/dlpack TYPE INCLUDE)
install(TARGETS xgrammar DESTINATION lib)
