# What every suite that needs the real control plane links to.
add_library(drover_cluster_fixture STATIC cluster.cpp faulty_proxy.cpp)
target_link_libraries(drover_cluster_fixture PUBLIC drover_api)
target_precompile_headers(drover_cluster_fixture REUSE_FROM drover_test_pch)
target_compile_definitions(drover_cluster_fixture PUBLIC DROVER_PROGRAM="${PROJECT_BINARY_DIR}/drover")

drover_test(cluster USES cluster_fixture pools SOURCES
  client_test.cpp
  crd_test.cpp
  credentials_test.cpp
  informer_test.cpp
  manager_test.cpp
  mirror.cpp
  pools_test.cpp
  replica_test.cpp)
add_dependencies(cluster_test drover)
