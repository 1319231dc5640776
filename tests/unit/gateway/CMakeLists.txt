drover_test(gateway USES gateway SOURCES keys_test.cpp)
