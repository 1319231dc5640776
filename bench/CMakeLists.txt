drover_program(drover-load SOURCES load/chats.cpp load/load.cpp load/main.cpp USES base net cli11)
set_target_properties(drover-load PROPERTIES EXCLUDE_FROM_ALL TRUE)
add_dependencies(benchmarks drover-load)
add_dependencies(tests drover-load) # A black-box test runs the harness.

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/micro/CMakeLists.txt")
  add_subdirectory(micro EXCLUDE_FROM_ALL)
endif()
