drover_test(kube USES kube SOURCES
  client_test.cpp
  codec_test.cpp
  config_test.cpp
  labels_test.cpp
  controller_test.cpp
  credentials_test.cpp
  informer_test.cpp
  parsers_test.cpp)
