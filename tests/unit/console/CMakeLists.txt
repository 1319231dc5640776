drover_test(console USES console SOURCES trace_context_test.cpp traffic_test.cpp)
