drover_test(engine USES engine SOURCES dialects_test.cpp)
