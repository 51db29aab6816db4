file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
varve_layer(ops SOURCES ${sources} USES varve_quant)
