drover_test(driver USES driver SOURCES deciding_test.cpp reading_test.cpp)
