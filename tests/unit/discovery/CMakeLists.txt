drover_test(discovery USES discovery SOURCES discovery_test.cpp)
drover_test(kv USES kv SOURCES kv_batch_test.cpp kv_index_test.cpp)
