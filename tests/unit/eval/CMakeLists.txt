drover_test(eval USES eval SOURCES dataset_test.cpp eval_test.cpp)
