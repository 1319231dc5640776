drover_program(drover-load SOURCES load/chats.cpp load/load.cpp load/main.cpp USES base net cli11)
add_dependencies(benchmarks drover-load)
add_dependencies(tests drover-load) # A black-box test runs the harness.

add_subdirectory(micro)
