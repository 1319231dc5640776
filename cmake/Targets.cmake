# The few kinds of target that the project has, so that each folder's CMakeLists.txt is a list.

set(DROVER_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
# Small enough that a change to one file rebuilds within 30 s.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 6)

add_compile_options(
  -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Wimplicit-fallthrough -Werror
  -Wno-missing-field-initializers -Wno-subobject-linkage
  -fPIE -fstack-protector-strong -ffunction-sections -fdata-sections -fpch-preprocess)
add_link_options(-pie LINKER:--gc-sections,--as-needed,-z,relro,-z,now)
if(DROVER_SANITIZE)
  add_compile_options(
    -fsanitize=${DROVER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
    -Wno-maybe-uninitialized) # GCC's flow analysis gives false alarms on instrumented code.
  add_link_options(-fsanitize=${DROVER_SANITIZE})
else()
  add_compile_definitions(_FORTIFY_SOURCE=2)
endif()

# Every target gets the same flags, which is what lets them share one precompiled header.
add_library(drover_common INTERFACE)
target_include_directories(drover_common INTERFACE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}")
target_compile_definitions(drover_common INTERFACE CLI11_COMPILE)
target_link_libraries(drover_common INTERFACE
  Boost::json Boost::url OpenSSL::SSL Threads::Threads fmt::fmt simdjson::simdjson spdlog::spdlog
  yaml-cpp::yaml-cpp ${PROMETHEUS_LIBRARY} ${XXHASH_LIBRARY})

function(drover_precompile name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/cmake/empty.cpp")
  target_link_libraries(${name} PUBLIC drover_common)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <atomic> <chrono> <coroutine> <deque> <expected> <filesystem> <functional> <map>
    <memory> <mutex> <optional> <random> <ranges> <set> <span> <string> <thread> <unordered_map>
    <variant> <vector> <boost/intrusive/list.hpp> <boost/intrusive/set.hpp> <boost/json.hpp>
    <fmt/format.h> ${ARGN})
endfunction()
drover_precompile(drover_pch)

# drover_library(NAME SOURCES a.cpp ... [USES other ...]) makes drover_NAME.
function(drover_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  list(TRANSFORM arg_USES PREPEND drover_)
  add_library(drover_${name} STATIC ${arg_SOURCES})
  target_link_libraries(drover_${name} PUBLIC drover_common ${arg_USES})
  target_precompile_headers(drover_${name} REUSE_FROM drover_pch)
endfunction()

# drover_program(NAME SOURCES a.cpp ... [USES library ...])
function(drover_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  list(TRANSFORM arg_USES PREPEND drover_)
  add_executable(${name} ${arg_SOURCES})
  if(NOT DROVER_SANITIZE) # Sanitizers bring their own allocator.
    target_link_libraries(${name} PRIVATE drover_allocator)
  endif()
  target_link_libraries(${name} PRIVATE drover_common ${arg_USES})
  target_precompile_headers(${name} REUSE_FROM drover_pch)
endfunction()

add_custom_target(tests)
add_custom_target(benchmarks)

# drover_test(NAME SOURCES a_test.cpp ... [USES library ...]) makes NAME_test and tells CTest.
function(drover_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  list(TRANSFORM arg_USES PREPEND drover_)
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE
    drover_common ${arg_USES} "$<TARGET_LINKER_FILE:GTest::gmock_main>"
    "$<TARGET_LINKER_FILE:GTest::gmock>" "$<TARGET_LINKER_FILE:GTest::gtest>" ${RAPIDCHECK_LIBRARY})
  target_precompile_headers(${name}_test REUSE_FROM drover_test_pch)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  add_dependencies(tests ${name}_test)
endfunction()

# Optimized like the rest: the linker may choose its copies of inline functions for the whole program.
add_library(drover_cli11 STATIC EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/cmake/cli11.cpp")
target_link_libraries(drover_cli11 PRIVATE drover_common)

add_library(drover_allocator OBJECT EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/cmake/allocator.cpp")
target_link_libraries(drover_allocator PUBLIC drover_common "$<TARGET_LINKER_FILE:mimalloc>")
