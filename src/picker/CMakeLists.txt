drover_library(picker USES kv SOURCES
  account.cpp
  dispatch.cpp
  health.cpp
  inbound.cpp
  messages.cpp
  page.cpp
  picker.cpp
  pool_choice.cpp
  pool_report.cpp
  refusal.cpp
  replies.cpp
  report.cpp
  response.cpp
  scheduling.cpp
  session.cpp
  stats.cpp
  worker.cpp)
