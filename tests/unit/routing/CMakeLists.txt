drover_test(routing USES routing SOURCES balancer_test.cpp request_test.cpp table_test.cpp)
