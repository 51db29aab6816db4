file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
varve_test(gguf SOURCES ${sources} USES varve_gguf)
