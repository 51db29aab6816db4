file(GLOB sources CONFIGURE_DEPENDS *.cpp)
varve_layer(quant SOURCES ${sources} USES varve_base)
