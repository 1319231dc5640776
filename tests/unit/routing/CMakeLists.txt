drover_test(routing USES routing simulator SOURCES
  balancer_test.cpp flow_test.cpp prefix_index_test.cpp request_test.cpp table_test.cpp
  fleet.cpp policy_test.cpp spare_test.cpp)
drover_test(response_scanner USES routing SOURCES response_scanner_test.cpp)
