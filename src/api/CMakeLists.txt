drover_library(api USES base kube SOURCES
  built_in.cpp
  crds.cpp
  inference_pool.cpp)
