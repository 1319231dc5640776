drover_library(uninstall USES api kube SOURCES
  item.cpp
  plan.cpp
  report.cpp
  survey.cpp
  uninstall.cpp)
