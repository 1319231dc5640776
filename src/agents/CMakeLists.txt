drover_library(agents USES engine SOURCES drain.cpp)
