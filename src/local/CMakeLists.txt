add_subdirectory(provider)

drover_library(local USES api base catalog kube net provider SOURCES
  actions.cpp
  addresses.cpp
  agent.cpp
  api_access.cpp
  bootstrap.cpp
  claims.cpp
  cluster.cpp
  container_log.cpp
  container_run.cpp
  container_runner.cpp
  credentials.cpp
  folder.cpp
  keeper.cpp
  launch.cpp
  layout.cpp
  log_file.cpp
  log_route.cpp
  node.cpp
  node_tender.cpp
  part.cpp
  plain_paths.cpp
  pod.cpp
  pod_status.cpp
  pod_worker.cpp
  process_table.cpp
  projection.cpp
  reservations.cpp
  sources.cpp
  substitution.cpp
  supervisor.cpp
  values.cpp
  volumes.cpp
  gpus.cpp
  rights.cpp)

# The chart's rules are the only ones, so `drover up` carries a copy of them.
file(GLOB rights CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/deploy/helm/drover/rights/*.yaml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rights})
set(all_rights "")
foreach(path IN LISTS rights)
  file(READ "${path}" text)
  string(APPEND all_rights "---\n${text}\n")
endforeach()
file(CONFIGURE OUTPUT chart_rights.h @ONLY
  CONTENT "#pragma once\ninline constexpr const char* chart_rights = R\"yaml(@all_rights@)yaml\";\n")
target_include_directories(drover_local SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
