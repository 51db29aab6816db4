varve_test(selftest SOURCES selftest_test.cpp USES varve_selftest varve_cpu)
