# Builds xgrammar's C++ library from its source package, once, for every build folder to share.
# Its own project asks for -O3 with link-time optimisation, which each of our links would pay for again.
cmake_minimum_required(VERSION 3.25)
project(xgrammar LANGUAGES CXX)

set(SOURCE "" CACHE PATH "The unpacked source package")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Its files share most of their headers and templates, so compiling them together halves the work.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
include_directories(${SOURCE}/include ${SOURCE}/3rdparty/picojson ${SOURCE}/3rdparty/dlpack/include)
# Its errors and warnings go to src/text/token_mask.cpp, and not to standard error.
add_compile_definitions(XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_ENABLE_INTERNAL_CHECK=0)

# What reads a schema runs once for a request and is most of the source, so only the rest is optimised.
file(GLOB reading ${SOURCE}/cpp/*.cc ${SOURCE}/cpp/converter_ext/*.cc ${SOURCE}/cpp/support/*.cc)
set(matching earley_parser fsm grammar_compiler grammar_functor grammar_matcher tokenizer_info)
list(TRANSFORM matching PREPEND ${SOURCE}/cpp/)
list(TRANSFORM matching APPEND .cc)
list(REMOVE_ITEM reading ${matching})
add_library(matching OBJECT ${matching})
target_compile_options(matching PRIVATE -O2)
add_library(reading OBJECT ${reading})
# It repeats a private name of another file.
set_source_files_properties(${SOURCE}/cpp/converter_ext/minimax_m3.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The linker keeps the first copy of a template's instance, so the optimised ones go first.
add_library(xgrammar STATIC $<TARGET_OBJECTS:matching> $<TARGET_OBJECTS:reading>)

install(DIRECTORY ${SOURCE}/include/xgrammar ${SOURCE}/3rdparty/dlpack/include/dlpack TYPE INCLUDE)
install(TARGETS xgrammar DESTINATION lib)

# For Varve's archive. picojson's licence is the comment that opens its header.
file(READ ${SOURCE}/3rdparty/picojson/picojson.h picojson)
string(FIND "${picojson}" "#pragma once" end)
string(SUBSTRING "${picojson}" 0 ${end} picojson)
file(WRITE ${PROJECT_BINARY_DIR}/LICENSE.picojson "${picojson}")
install(FILES ${SOURCE}/LICENSE ${SOURCE}/NOTICE ${PROJECT_BINARY_DIR}/LICENSE.picojson
        DESTINATION share/licenses/xgrammar)
install(FILES ${SOURCE}/3rdparty/dlpack/LICENSE DESTINATION share/licenses/xgrammar RENAME LICENSE.dlpack)
