drover_library(gateway USES api kv SOURCES
  assign.cpp
  call.cpp
  errors.cpp
  forwarding.cpp
  inference.cpp
  model_list.cpp
  relay.cpp
  gateway.cpp
  key_source.cpp
  keys.cpp
  metrics.cpp
  worker.cpp
  explanation.cpp)
