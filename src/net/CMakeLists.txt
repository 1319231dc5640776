drover_library(net USES base SOURCES
  address.cpp
  body.cpp
  buffer.cpp
  chunked.cpp
  client.cpp
  connection.cpp
  dial.cpp
  exchange.cpp
  head.cpp
  listener.cpp
  proxy.cpp
  server.cpp
  status_port.cpp
  stream.cpp
  tls.cpp
  url.cpp)
set_source_files_properties(head.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
