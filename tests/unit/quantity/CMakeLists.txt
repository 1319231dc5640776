drover_test(quantity USES base SOURCES quantity_test.cpp)
