drover_library(routing USES engine SOURCES
  balancer.cpp
  json_reader.cpp
  prefix_index.cpp
  prompt.cpp
  request.cpp
  table.cpp)
