drover_test(gate USES gate SOURCES plan_test.cpp surroundings_test.cpp verdict_test.cpp)
