add_executable(text_bench text_bench.cpp train_vocabulary.cpp)
target_include_directories(text_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(text_bench PRIVATE varve_engine)
