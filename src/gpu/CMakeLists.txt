file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.cu)
# Kernels name their constants alike, and gain little from sharing a batch.
set(CMAKE_UNITY_BUILD OFF)
set(portable_sources ${kernels})
foreach(source context.cpp kernel_backend.cpp weight_upload.cpp)
  list(APPEND portable_sources ${CMAKE_CURRENT_SOURCE_DIR}/${source})
endforeach()

if(VARVE_CUDA)
  varve_layer(gpu SOURCES ${portable_sources} wave/cuda/stream.cu USES varve_ops)
else()
  varve_layer(gpu SOURCES no_cards.cpp USES varve_ops)
endif()

if(VARVE_TESTS)
  add_subdirectory(wave/simulator)
endif()
