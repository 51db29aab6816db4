# Chooses which sources are compiled together.
#
# A file spends seconds on the standard library's templates, and the files of a batch share that work. But an edit
# compiles its whole batch again, so batches are limited in size. They begin and end at folders where they can, so
# that a new file leaves the batches of other folders as they were.

# This much source takes up to half a minute to optimise.
set(varve_batch_bytes 64000)
# This limit holds with VARVE_LARGE_BATCHES. Such a build is made only once, so only the compiler's memory matters.
set(varve_large_batch_bytes 400000)

# varve_total_size(RESULT FILE...)
function(varve_total_size result)
  set(total 0)
  foreach(file ${ARGN})
    file(SIZE ${file} size)
    math(EXPR total "${total} + ${size}")
  endforeach()
  set(${result} ${total} PARENT_SCOPE)
endfunction()

# varve_split_folder(TARGET NAME FILE...) makes the fewest batches that the limit allows, all of about one size.
function(varve_split_folder target name)
  varve_total_size(total ${ARGN})
  math(EXPR parts "${total} / ${varve_batch_bytes} + 1")
  set(before 0)
  foreach(file ${ARGN})
    file(SIZE ${file} size)
    math(EXPR part "(${before} + ${size} / 2) * ${parts} / (${total} + 1)")
    math(EXPR before "${before} + ${size}")
    set_source_files_properties(${file} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${name}${part})
  endforeach()
endfunction()

# varve_batch_target(TARGET) lets neighbouring folders share a batch while they fit, and splits a folder that does not.
# A folder includes its subfolders here, and the target's loose files count as one more.
function(varve_batch_target target)
  if(VARVE_LARGE_BATCHES)
    set(varve_batch_bytes ${varve_large_batch_bytes})
  endif()
  get_target_property(home ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set(names "")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home} NORMALIZE)
    if(EXISTS ${source})
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${home} OUTPUT_VARIABLE relative)
      string(REGEX MATCH "^[^/]*/" folder ${relative})
      string(MAKE_C_IDENTIFIER "of/${folder}" name)
      list(APPEND names ${name})
      list(APPEND files_${name} ${source})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES names)
  list(SORT names)

  set(batch "")
  foreach(name ${names})
    varve_total_size(total ${batch} ${files_${name}})
    if(NOT batch OR total GREATER varve_batch_bytes)
      set(batch "")
      string(REGEX REPLACE "^of_" "" batch_name ${name})
    endif()
    list(APPEND batch ${files_${name}})
    varve_split_folder(${target} "${batch_name}" ${batch})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# varve_batch_targets(FOLDER) does so for each target that has been declared in FOLDER or below it.
function(varve_batch_targets folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(is_batched ${target} UNITY_BUILD)
    if(is_batched)
      varve_batch_target(${target})
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder ${subfolders})
    varve_batch_targets(${subfolder})
  endforeach()
endfunction()
