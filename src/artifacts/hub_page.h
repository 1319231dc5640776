#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

#include "artifacts/checksum.h"
#include "artifacts/problem.h"

// The lists of files that model hubs answer with.
namespace drover::artifacts {

struct HubFile {
  std::string path;  // In its repository.
  std::uint64_t size = 0;
  std::optional<Checksum> checksum;
};

// Only the files whose paths start with `prefix`.
Outcome<std::vector<HubFile>> read_hugging_face_page(const boost::json::value& page,
                                                     std::string_view prefix);

// Each has a checksum: no commit is pinned, so nothing else keeps two commits' files apart.
Outcome<std::vector<HubFile>> read_modelscope_page(const boost::json::value& page);

}  // namespace drover::artifacts
