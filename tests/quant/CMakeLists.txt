file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
varve_test(quant SOURCES ${sources} USES varve_gguf varve_ops)
