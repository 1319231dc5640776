#pragma once

#include <filesystem>
#include <map>

#include "base/fd.h"

namespace drover::local {

// Other names for paths that a shell would split or expand. A pod that says `rm -rf /scratch/*`
// must not get "/home/me/my cluster/..." in place of /scratch.
class PlainPaths {
 public:
  // The path itself if it is plain. Otherwise it goes through a descriptor of ours in /proc, which
  // lasts as long as this object. One is held for each folder with an awkward name.
  std::filesystem::path name_for(const std::filesystem::path& path);

 private:
  std::map<std::filesystem::path, Fd> opened_;
};

}  // namespace drover::local
