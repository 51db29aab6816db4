find_package(PkgConfig REQUIRED)
pkg_check_modules(cmark REQUIRED IMPORTED_TARGET GLOBAL libcmark-gfm)

# The page's files are text, and become string literals. That is done while configuring, so that a linter finds them.
file(GLOB files CONFIGURE_DEPENDS files/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(table ${CMAKE_CURRENT_BINARY_DIR}/page_files.inc)
file(WRITE ${table}.new "")
foreach(path ${files})
  cmake_path(GET path FILENAME name)
  file(READ ${path} content)
  file(APPEND ${table}.new "{\"/page/${name}\", R\"varve_file(${content})varve_file\"},\n")
endforeach()
file(COPY_FILE ${table}.new ${table} ONLY_IF_DIFFERENT)

varve_layer(web SOURCES markdown.cpp page.cpp PRIVATE PkgConfig::cmark)
target_include_directories(varve_web PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
