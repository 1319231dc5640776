# Tests take longer to compile than to run.
if(NOT DROVER_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -U_FORTIFY_SOURCE")
endif()
drover_precompile(drover_test_pch <gmock/gmock.h> <gtest/gtest.h> <rapidcheck.h>)

file(GLOB suites CONFIGURE_DEPENDS unit/*/CMakeLists.txt cluster/CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
