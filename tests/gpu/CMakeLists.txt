varve_test(gpu SOURCES subjects.cpp USES varve_op_tests varve_gpu varve_gpu_simulator)
