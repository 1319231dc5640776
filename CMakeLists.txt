cmake_minimum_required(VERSION 3.30)
project(drover VERSION 0.1.0 LANGUAGES CXX)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Bottom row first: a folder links only to those above it in this list.
foreach(folder IN ITEMS base net kube api engine routing discovery agents gateway local cli)
  if(EXISTS "${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt")
    add_subdirectory(src/${folder})
  endif()
endforeach()

include(cmake/Install.cmake)

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
foreach(folder IN ITEMS sim bench)
  if(EXISTS "${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    add_subdirectory(${folder})
  endif()
endforeach()
