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
# Its errors and warnings go to src/text/structured/token_mask.cpp, and not to standard error.
add_compile_definitions(XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_ENABLE_INTERNAL_CHECK=0)

# It can neither limit its work nor be interrupted, so its inner loops are made to report to a hook, which may throw.
set(hook ${PROJECT_BINARY_DIR}/work_hook.h)
file(WRITE ${hook} [[
#pragma once
#include <cstddef>
namespace xgrammar {
inline thread_local void (*work_hook)(std::size_t steps) = [](std::size_t) {};
}
]])
add_compile_options(-include ${hook})

function(replace file old new)
  file(READ ${SOURCE}/cpp/${file} text)
  string(FIND "${text}" "${old}" found)
  if(found EQUAL -1)
    message(FATAL_ERROR "${file} no longer holds: ${old}")
  endif()
  string(REPLACE "${old}" "${new}" text "${text}")
  file(WRITE ${SOURCE}/cpp/${file} "${text}")
endfunction()

# report(FILE STEPS STATEMENT) counts STEPS before STATEMENT.
function(report file steps statement)
  replace(${file} "${statement}" "work_hook(${steps}); ${statement}")
endfunction()
report(earley_parser.cc 1 "Scan(state, ch);")
report(earley_parser.cc 1 "if (size_ > transition_threshold_) {\n    return")
report(earley_parser.cc "parent_states_map.size() / 8" "for (const auto& [ref_id, parent_state] : parent_states_map)")
report(earley_parser.cc "parent_states_map.size() / 8" "for (const auto& parent_state_iter : parent_states_map)")
report(earley_parser.cc "rule_id_to_completable_states_.Back().size() / 8" "if (!in_vec(parent_state))")
report(fsm.cc 1 "edges_.emplace_back();")
report(fsm.cc 1 "edges_[from].push_back({min, max, to});")
report(fsm.cc "NumStates()" "std::vector<std::vector<FSMEdge>> new_edges(new_num_states);")
report(fsm.cc 1 "int sibling = siblings[group_begin].peer;")
report(grammar_builder.cc "1 + grammar_expr.data_len" "grammar_->grammar_expr_indptr_.push_back(")
report(grammar_compiler.cc "grammar->NumRules() / 16" "auto generated_mask = ")
report(grammar_functor.cc "visited_.size() / 64" "std::vector<bool> not_simple_cycle = visited_;")

# Each rule has a table as large as the whole grammar. States are numbered across rules, so one table serves all.
replace(earley_parser.cc "fsm_state_flags_cache_[rule_id]" "fsm_state_flags_cache_[0]")
replace(earley_parser.h "fsm_state_flags_cache_[rule_id]" "fsm_state_flags_cache_[0]")
# Each new state searches the whole grammar, for a shortcut through counted classes that no schema of ours leads to.
replace(grammar_compiler.cc "PopulateRepeatInteriorBitsets(grammar, tokenizer_info, &generated_cache);" "")

# Varve writes its own grammars. So the converters, which are most of the source, never run and are not optimised.
file(GLOB reading ${SOURCE}/cpp/*.cc ${SOURCE}/cpp/converter_ext/*.cc ${SOURCE}/cpp/support/*.cc)
set(matching earley_parser fsm grammar_builder grammar_compiler grammar_functor grammar_matcher grammar_parser
             tokenizer_info)
list(TRANSFORM matching PREPEND ${SOURCE}/cpp/)
list(TRANSFORM matching APPEND .cc)
list(REMOVE_ITEM reading ${matching})
add_library(matching OBJECT ${matching})
target_compile_options(matching PRIVATE -O2)
add_library(reading OBJECT ${reading})
target_compile_options(reading PRIVATE $<$<BOOL:${WIN32}>:-Og>)
# It repeats a private name of another file.
set_source_files_properties(${SOURCE}/cpp/converter_ext/minimax_m3.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The linker keeps the first copy of a template's instance, so the optimised ones go first.
add_library(xgrammar STATIC $<TARGET_OBJECTS:matching> $<TARGET_OBJECTS:reading>)

install(DIRECTORY ${SOURCE}/include/xgrammar ${SOURCE}/3rdparty/dlpack/include/dlpack TYPE INCLUDE)
install(FILES ${hook} DESTINATION include/xgrammar)
install(TARGETS xgrammar DESTINATION lib)

# For Varve's archive. picojson's licence is the comment that opens its header.
file(READ ${SOURCE}/3rdparty/picojson/picojson.h picojson)
string(FIND "${picojson}" "#pragma once" end)
string(SUBSTRING "${picojson}" 0 ${end} picojson)
file(WRITE ${PROJECT_BINARY_DIR}/LICENSE.picojson "${picojson}")
install(FILES ${SOURCE}/LICENSE ${SOURCE}/NOTICE ${PROJECT_BINARY_DIR}/LICENSE.picojson
        DESTINATION share/licenses/xgrammar)
install(FILES ${SOURCE}/3rdparty/dlpack/LICENSE DESTINATION share/licenses/xgrammar RENAME LICENSE.dlpack)
