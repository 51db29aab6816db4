varve_test(image SOURCES image_test.cpp USES varve_image)
