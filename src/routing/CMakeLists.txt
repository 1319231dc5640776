drover_library(routing USES engine SOURCES
  admission.cpp
  appraisal.cpp
  assignment.cpp
  avx2.cpp
  balancer.cpp
  endpoint_state.cpp
  flow_options.cpp
  flow_queue.cpp
  home.cpp
  json_reader.cpp
  kv_index.cpp
  prefill_meter.cpp
  prefix_index.cpp
  prefix_sharing.cpp
  prompt.cpp
  query.cpp
  request.cpp
  response_scanner.cpp
  rules.cpp
  soonest_first_token.cpp
  table.cpp
  outcomes.cpp
  spare.cpp
  explanation.cpp
  figures.cpp
  trace_context.cpp
  endpoint_metrics.cpp)
set_source_files_properties(avx2.cpp PROPERTIES
  COMPILE_OPTIONS "-mavx2;-O3" SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
add_subdirectory(plugins)
