add_subdirectory(pods)
add_subdirectory(gate)

drover_library(evaluation USES evalpods SOURCES
  fate.cpp
  plan.cpp
  progress.cpp
  record.cpp
  status.cpp
  metrics.cpp
  caches.cpp
  clearance.cpp
  controller.cpp
  log_follower.cpp
  reconciler.cpp
  survey.cpp
  kueue/duties.cpp
  kueue/link.cpp
  kueue/manifest.cpp
  kueue/placement.cpp)
