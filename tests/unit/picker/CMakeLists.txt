drover_test(picker USES picker SOURCES session_test.cpp)
