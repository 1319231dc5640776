drover_test(net USES net SOURCES http_test.cpp parsers_test.cpp tunnel_test.cpp)
