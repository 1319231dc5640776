drover_test(pools USES pools SOURCES replica_test.cpp rules_test.cpp service_plan_test.cpp)
