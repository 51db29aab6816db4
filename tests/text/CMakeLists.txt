file(GLOB sources CONFIGURE_DEPENDS *.cpp jinja/*.cpp)
varve_test(text SOURCES ${sources} USES varve_text PkgConfig::utf8proc)
