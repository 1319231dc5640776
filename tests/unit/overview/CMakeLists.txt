drover_test(overview USES overview SOURCES explain_test.cpp overview_test.cpp)
