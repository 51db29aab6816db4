find_package(Boost REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# This library keeps MPI's header to one file, and MPI out of Varve's library.
if(VARVE_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
  varve_layer(mpi SOURCES mpi/with_mpi.cpp USES varve_base PRIVATE MPI::MPI_CXX)
else()
  varve_layer(mpi SOURCES mpi/without_mpi.cpp USES varve_base)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "_mpi\\.cpp$")
add_executable(varve ${sources})
target_link_libraries(varve PRIVATE varve_diagnostics varve_hub varve_line_editor varve_mpi varve_server Boost::headers
                                    CLI11::CLI11 nlohmann_json::nlohmann_json)
# toml++ is used as headers alone. Its own CMake package would link its shared library.
find_path(VARVE_TOML_HEADERS toml++/toml.h REQUIRED)
target_include_directories(varve SYSTEM PRIVATE ${VARVE_TOML_HEADERS})
target_compile_definitions(varve PRIVATE VARVE_VERSION="${PROJECT_VERSION}" VARVE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(varve varve-pull)
