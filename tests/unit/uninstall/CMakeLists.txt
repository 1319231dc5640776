drover_test(uninstall USES uninstall SOURCES plan_test.cpp)
