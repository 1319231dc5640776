file(GLOB web_files CONFIGURE_DEPENDS web/*)
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/web_files.cpp")
add_custom_command(OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DFILES=${web_files}" "-DOUTPUT=${embedded}"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
  DEPENDS ${web_files} embed.cmake
  COMMENT "Embedding the console's page"
  VERBATIM)
set_source_files_properties("${embedded}" PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)

drover_library(console USES cluster SOURCES
  chat.cpp
  console.cpp
  guard.cpp
  overview_cache.cpp
  replies.cpp
  traffic.cpp
  "${embedded}")
