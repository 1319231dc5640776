drover_library(eval
  USES api dataset evalpods
  SOURCES compare.cpp eval.cpp jobs.cpp manifests.cpp report.cpp terminal.cpp)
