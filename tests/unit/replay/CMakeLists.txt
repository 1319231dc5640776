drover_test(replay USES replay SOURCES answer_test.cpp report_test.cpp trace_test.cpp)
