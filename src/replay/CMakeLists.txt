drover_library(replay USES kube SOURCES
  answer.cpp
  player.cpp
  plot.cpp
  pooled_cache.cpp
  replay.cpp
  report.cpp
  summary.cpp
  target.cpp
  trace.cpp)
