drover_library(evalpods USES workload artifacts SOURCES
  check.cpp
  command.cpp
  environment.cpp
  metadata.cpp
  names.cpp
  render.cpp
  settings.cpp
  storage.cpp
  target.cpp
  unitxt.cpp)
