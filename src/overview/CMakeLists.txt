drover_library(overview USES actuation api cluster models workload SOURCES
  index.cpp
  objects.cpp
  pod.cpp
  read.cpp
  gpu_map.cpp
  overview.cpp
  trace.cpp
  trace_adapters.cpp
  trace_evaluations.cpp
  trace_models.cpp
  trace_pods.cpp
  remedies.cpp
  explain.cpp
  names.cpp
  screen.cpp)
