drover_test(api USES api SOURCES kinds_test.cpp)
