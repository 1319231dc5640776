drover_test(evalpods USES evalpods SOURCES render_test.cpp)
