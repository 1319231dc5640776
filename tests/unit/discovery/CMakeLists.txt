drover_test(discovery USES discovery SOURCES discovery_test.cpp)
