drover_test(routing USES routing SOURCES balancer_test.cpp request_test.cpp table_test.cpp)
drover_test(response_scanner USES routing SOURCES response_scanner_test.cpp)
