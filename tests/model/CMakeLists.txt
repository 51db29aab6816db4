file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
varve_test(model SOURCES ${sources} USES varve_engine_test_support)
