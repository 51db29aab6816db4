file(GLOB sources CONFIGURE_DEPENDS *.cpp)
varve_layer(gguf SOURCES ${sources} USES varve_quant)
