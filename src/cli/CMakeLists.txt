find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(varve ${sources})
target_link_libraries(varve PRIVATE varve_hub varve_server varve_selftest CLI11::CLI11 nlohmann_json::nlohmann_json
                                    PkgConfig::libedit)
add_dependencies(varve varve-pull)
set_source_files_properties(arguments.cpp selftest.cpp PROPERTIES COMPILE_DEFINITIONS VARVE_VERSION="${PROJECT_VERSION}")
set_property(SOURCE selftest.cpp APPEND PROPERTY COMPILE_DEFINITIONS
             VARVE_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
set_source_files_properties(demo_model.cpp PROPERTIES COMPILE_DEFINITIONS VARVE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
