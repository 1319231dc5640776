# Tests take longer to compile than to run.
string(REGEX REPLACE "-O[12]" "-O0 -U_FORTIFY_SOURCE" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# Reference data from other projects, which is not part of this one. Tests skip without it.
add_compile_definitions(DROVER_DEFAULT_SHARED_DIR="${PROJECT_SOURCE_DIR}/../shared")
drover_precompile(drover_test_pch <gmock/gmock.h> <gtest/gtest.h> <rapidcheck.h>)

file(GLOB suites CONFIGURE_DEPENDS unit/*/CMakeLists.txt cluster/CMakeLists.txt fuzz/CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
