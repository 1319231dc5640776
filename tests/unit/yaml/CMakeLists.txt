drover_test(yaml USES base SOURCES yaml_test.cpp)
