file(GLOB sources CONFIGURE_DEPENDS *.cpp vision/*.cpp)
varve_layer(model SOURCES ${sources} USES varve_ops varve_gguf varve_image)
