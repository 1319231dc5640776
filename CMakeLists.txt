cmake_minimum_required(VERSION 3.30)
project(drover VERSION 0.1.0 LANGUAGES CXX)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Bottom row first: a folder links only to those above it in this list.
foreach(folder IN ITEMS base net kube api engine routing workload artifacts discovery pools models capacity adapters actuation evaluation replay agents overview uninstall serve eval gateway picker console local cli)
  add_subdirectory(src/${folder})
endforeach()

include(cmake/Install.cmake)

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
add_subdirectory(sim)
add_subdirectory(bench EXCLUDE_FROM_ALL)
