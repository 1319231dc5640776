drover_library(plugins USES kube routing SOURCES
  adapter_steps.cpp
  catalog.cpp
  detectors.cpp
  handlers.cpp
  label_steps.cpp
  load_steps.cpp
  prefix_steps.cpp
  profile.cpp
  profiles.cpp
  scheduler.cpp
  session_steps.cpp
  settings.cpp)
