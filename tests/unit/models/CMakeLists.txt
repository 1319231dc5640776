drover_test(models USES models SOURCES plan_test.cpp scaling_test.cpp world.cpp image_test.cpp)
