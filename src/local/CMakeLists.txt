drover_library(local USES base net SOURCES
  certificates.cpp
  cluster.cpp
  credentials.cpp
  folder.cpp
  layout.cpp
  log_file.cpp
  part.cpp
  process_table.cpp
  reservations.cpp
  supervisor.cpp)
