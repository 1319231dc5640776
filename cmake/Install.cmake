# Installs bin/drover beside lib/, which holds every library that it needs except glibc's.

# An RPATH, unlike a RUNPATH, outranks the LD_LIBRARY_PATH of the image that we are copied into.
target_link_options(drover PRIVATE LINKER:--disable-new-dtags)
set_target_properties(drover PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")

set(CMAKE_INSTALL_MESSAGE NEVER)
if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW) # Otherwise each "lib//" in a library's search path is a warning.
endif()
install(TARGETS drover RUNTIME_DEPENDENCY_SET libraries DESTINATION bin)
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib
  DIRECTORIES "${CMAKE_PREFIX_PATH}/lib"
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt|util)\\.so")
