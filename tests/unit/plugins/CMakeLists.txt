drover_test(plugins USES config SOURCES
  endpoints_file_test.cpp loader_test.cpp scheduler_test.cpp steps_test.cpp)
