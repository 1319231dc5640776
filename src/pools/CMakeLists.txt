drover_library(pools USES cluster SOURCES
  controllers.cpp
  service_plan.cpp
  slice_plan.cpp
  status_plan.cpp
  writer.cpp)
