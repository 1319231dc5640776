drover_library(engine USES net SOURCES client.cpp load.cpp models.cpp)
