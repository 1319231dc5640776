drover_library(gate USES cluster SOURCES
  errors.cpp
  gate.cpp
  objects.cpp
  plan.cpp
  reconciler.cpp
  surroundings.cpp
  verdict.cpp)
set_target_properties(drover_gate PROPERTIES UNITY_BUILD_BATCH_SIZE 7)
