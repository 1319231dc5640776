drover_library(serve
  USES api artifacts engine overview workload
  SOURCES choice.cpp manifests.cpp model.cpp progress.cpp serve.cpp)
