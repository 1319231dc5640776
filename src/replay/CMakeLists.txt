drover_library(replay USES net SOURCES
  trace.cpp)
