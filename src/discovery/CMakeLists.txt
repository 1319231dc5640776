drover_library(discovery USES api routing SOURCES
  claim_store.cpp
  cluster_pools.cpp
  directory.cpp
  monitor.cpp)
