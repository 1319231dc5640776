drover_test(net USES net SOURCES grpc_test.cpp http_test.cpp parsers_test.cpp protobuf_test.cpp tunnel_test.cpp)
