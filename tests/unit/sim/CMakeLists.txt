drover_test(sim SOURCES engine_test.cpp parsing_test.cpp USES simulator)
