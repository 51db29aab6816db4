find_package(PkgConfig REQUIRED)
pkg_check_modules(decoders REQUIRED IMPORTED_TARGET GLOBAL libturbojpeg>=3 libpng libwebpdecoder)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
varve_layer(image SOURCES ${sources} USES varve_base PRIVATE PkgConfig::decoders)
