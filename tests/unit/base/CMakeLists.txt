drover_test(base USES base SOURCES async_test.cpp process_test.cpp text_test.cpp)
