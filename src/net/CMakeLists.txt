drover_library(net USES base SOURCES
  address.cpp
  body.cpp
  buffer.cpp
  certificates.cpp
  chunked.cpp
  client.cpp
  connection.cpp
  dial.cpp
  exchange.cpp
  grpc_call.cpp
  grpc_connection.cpp
  grpc_server.cpp
  grpc_session.cpp
  head.cpp
  listener.cpp
  outbox.cpp
  protobuf.cpp
  proxy.cpp
  server.cpp
  status_port.cpp
  stream.cpp
  tls.cpp
  url.cpp
  tokens.cpp)
target_link_libraries(drover_net PUBLIC ${NGHTTP2_LIBRARY})
set_source_files_properties(certificates.cpp head.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
