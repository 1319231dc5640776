# Writes OUTPUT, a C++ file that defines `web_files` to be FILES.
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(SIZE "${path}" size)
  file(READ "${path}" bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "      WebFile{\"${name}\", {\"${bytes}\", ${size}}},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include <array>

#include \"console/web_files.h\"

std::span<const drover::console::WebFile> drover::console::web_files() {
  static constexpr std::array files{
${entries}  };
  return files;
}
")
