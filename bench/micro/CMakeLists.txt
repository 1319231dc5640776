drover_program(drover-micro SOURCES routing.cpp scanning.cpp ../load/chats.cpp USES routing)
target_link_libraries(drover-micro PRIVATE "$<TARGET_LINKER_FILE:benchmark::benchmark_main>" "$<TARGET_LINKER_FILE:benchmark::benchmark>")
add_dependencies(benchmarks drover-micro)
