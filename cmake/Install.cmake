# What `cmake --install` writes. The component `programs` is the archive; `library` adds find_package(varve).

install(FILES demo/tiny-flash-Q4.gguf DESTINATION share/varve/demo COMPONENT programs)
install(FILES LICENSE NOTICE DESTINATION share/licenses/varve COMPONENT programs)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/varve COMPONENT programs)
install(DIRECTORY docs DESTINATION share/doc/varve COMPONENT programs)

if(WIN32)
  include(cmake/windows/Install.cmake)
  return()
endif()

# Libraries that the system does not supply go into lib/varve, so that the folder can be moved.
set(private_libraries lib/varve)

# Left to itself, CMake pads a program's search path with empty entries, and those mean the working folder.
set(bundled "$ORIGIN/../${private_libraries}")
set(search_path ${bundled})
# The folders of ROCm and MPI come last, since they may be the system's, with an older libstdc++.
set(build_search_path ${bundled} ${CMAKE_BUILD_RPATH})
if(VARVE_HIP)
  list(APPEND build_search_path ${VARVE_ROCM}/lib ${VARVE_ROCM}/lib64)
endif()
if(VARVE_MPI)
  cmake_path(GET MPI_mpi_LIBRARY PARENT_PATH folder)
  string(APPEND search_path :${folder})
  list(APPEND build_search_path ${folder})
endif()
set_target_properties(varve varve-pull PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON
                                                  INSTALL_RPATH "${build_search_path}")

install(TARGETS varve varve-pull RUNTIME_DEPENDENCY_SET needed DESTINATION bin COMPONENT programs)
foreach(program varve varve-pull)
  install(CODE "file(RPATH_SET FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/bin/${program}\" NEW_RPATH [[${search_path}]])"
          COMPONENT programs)
endforeach()
if(POLICY CMP0207)
  install(CODE "cmake_policy(SET CMP0207 NEW)" COMPONENT programs)
endif()
# MPI's library belongs to its mpirun.
install(RUNTIME_DEPENDENCY_SET needed DESTINATION ${private_libraries} COMPONENT programs
        PRE_EXCLUDE_REGEXES "^libmpi\\." POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/")

# The line editor's ncurses needs these wherever it goes.
if(EXISTS ${libedit_PREFIX}/share/terminfo AND NOT libedit_PREFIX STREQUAL /usr)
  install(DIRECTORY ${libedit_PREFIX}/share/terminfo DESTINATION share/varve COMPONENT programs MESSAGE_NEVER)
endif()

install(FILES packaging/varve.service DESTINATION share/varve COMPONENT programs)
install(FILES packaging/completions/varve.bash DESTINATION share/bash-completion/completions RENAME varve
        COMPONENT programs)
install(FILES packaging/completions/varve.zsh DESTINATION share/zsh/site-functions RENAME _varve COMPONENT programs)
install(FILES packaging/completions/varve.fish DESTINATION share/fish/vendor_completions.d COMPONENT programs)

# The public headers include nothing of another library's, so a user needs only the files to link. Listing those
# spares the user from finding each package, xgrammar among them, which no distribution has.
#
# varve_collect_links(ITEM) adds to `layers`, our own static libraries, and to `others`, paths and linker flags.
function(varve_collect_links item)
  string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" item ${item})
  if(item IN_LIST layers OR item MATCHES "^::@")
    return()
  elseif(NOT TARGET ${item})
    # Imported targets are seen only where they were found, and these hold nothing to link.
    if(NOT item MATCHES "^(Boost::headers|nlohmann_json::nlohmann_json)$")
      list(APPEND others ${item})
    endif()
    return(PROPAGATE others)
  endif()
  get_target_property(type ${item} TYPE)
  get_target_property(imported ${item} IMPORTED)
  if(imported AND NOT type STREQUAL INTERFACE_LIBRARY)
    get_target_property(file ${item} LOCATION)
    list(APPEND others ${file})
  elseif(type STREQUAL STATIC_LIBRARY)
    list(APPEND layers ${item})
  endif()
  get_property(links TARGET ${item} PROPERTY INTERFACE_LINK_LIBRARIES)
  foreach(link ${links})
    varve_collect_links(${link})
  endforeach()
  return(PROPAGATE layers others)
endfunction()

find_package(hwy REQUIRED)
find_package(Threads REQUIRED)
set(layers "")
set(others "")
varve_collect_links(varve_engine)
list(REMOVE_DUPLICATES others)

set(links "")
foreach(item ${others})
  if(IS_ABSOLUTE ${item})
    file(REAL_PATH ${item} item)
  endif()
  if(item MATCHES "\\.a$")
    install(FILES ${item} DESTINATION ${private_libraries} COMPONENT library)
  endif()
  list(APPEND links ${item})
endforeach()
install(TARGETS ${layers} DESTINATION ${private_libraries} COMPONENT library)
install(DIRECTORY include/varve DESTINATION include COMPONENT library)

include(CMakePackageConfigHelpers)
configure_file(cmake/varve-config.cmake.in varve-config.cmake @ONLY)
write_basic_package_version_file(varve-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/varve-config.cmake ${PROJECT_BINARY_DIR}/varve-config-version.cmake
        DESTINATION lib/cmake/varve COMPONENT library)
