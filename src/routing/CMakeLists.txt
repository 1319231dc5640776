drover_library(routing USES engine SOURCES
  avx2.cpp
  balancer.cpp
  json_reader.cpp
  prefix_index.cpp
  prompt.cpp
  request.cpp
  table.cpp)
set_source_files_properties(avx2.cpp PROPERTIES
  COMPILE_OPTIONS "-mavx2;-O3" SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
