file(GLOB sources CONFIGURE_DEPENDS *.cpp)
varve_layer(engine SOURCES ${sources} USES varve_model varve_text PRIVATE varve_cpu varve_gpu)
add_library(varve::varve ALIAS varve_engine)
