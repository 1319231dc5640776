drover_test(evaluation USES evaluation SOURCES kueue_test.cpp plan_test.cpp)
