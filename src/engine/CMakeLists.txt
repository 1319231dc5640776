drover_library(engine USES net SOURCES client.cpp dialect.cpp load.cpp models.cpp scraping.cpp)
