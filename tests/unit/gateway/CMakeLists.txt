drover_test(gateway USES gateway SOURCES holding_test.cpp keys_test.cpp)
