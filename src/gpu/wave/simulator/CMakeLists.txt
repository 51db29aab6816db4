# The same kernels, compiled as plain C++.
find_package(Boost REQUIRED CONFIG COMPONENTS context)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
varve_layer(gpu_simulator SOURCES ${portable_sources} lanes.cpp stream.cpp USES varve_ops PRIVATE Boost::context)
target_compile_definitions(varve_gpu_simulator PRIVATE VARVE_SIMULATOR)
# Kernels view shared memory through several types. A load that would fault on a card for its alignment traps here.
target_compile_options(varve_gpu_simulator PRIVATE -fno-strict-aliasing -fsanitize=alignment -fsanitize-trap=alignment)
