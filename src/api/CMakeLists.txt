drover_library(api USES base kube SOURCES
  attachments.cpp
  built_in.cpp
  crds.cpp
  inference_pool.cpp)
