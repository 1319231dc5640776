drover_library(base SOURCES
  async.cpp
  clock.cpp
  error.cpp
  files.cpp
  log.cpp
  loop.cpp
  metrics.cpp
  process.cpp
  quantity.cpp
  signals.cpp
  text.cpp
  yaml.cpp
  plain_text.cpp)
