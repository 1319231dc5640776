drover_library(dataset USES kube SOURCES
  csv_rows.cpp dataset.cpp json_rows.cpp keys.cpp task.cpp text.cpp ../driver/dataset.cpp)
target_link_libraries(drover_dataset PUBLIC ${ZLIB_LIBRARY})
