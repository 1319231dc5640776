#include "artifacts/hub_page.h"

#include "artifacts/folder.h"
#include "kube/json_text.h"

namespace drover::artifacts {
namespace {

std::optional<std::uint64_t> size_in(const boost::json::object& entry, std::string_view key) {
  const auto* size = entry.if_contains(key);
  if (size == nullptr || !size->is_int64() || size->get_int64() < 0) return std::nullopt;
  return size->get_int64();
}

}  // namespace

Outcome<std::vector<HubFile>> read_hugging_face_page(const boost::json::value& page,
                                                     std::string_view prefix) {
  if (!page.is_array()) return transient("the hub's list of files is not a list");
  std::vector<HubFile> files;
  for (const boost::json::value& entry : page.get_array()) {
    const std::string_view path = kube::string_at(entry, "/path");
    if (kube::string_at(entry, "/type") != "file" || !path.starts_with(prefix)) continue;
    const auto size = size_in(entry.get_object(), "size");
    if (!size) return transient("the hub gives no size for {}", quoted_name(path));
    // The `oid` beside an `lfs` is that of the pointer file.
    const auto* lfs = entry.get_object().if_contains("lfs");
    files.emplace_back(std::string(path), *size,
                       lfs != nullptr && lfs->is_object()
                           ? Checksum::from_hex("sha256", kube::string_at(*lfs, "/oid"))
                           : Checksum::from_hex("git-sha1", kube::string_at(entry, "/oid")));
  }
  return files;
}

Outcome<std::vector<HubFile>> read_modelscope_page(const boost::json::value& page) {
  std::error_code absent;
  const auto* entries = page.find_pointer("/Data/Files", absent);
  // Some failures come with the status 200.
  if (entries == nullptr || !entries->is_array() || entries->get_array().empty()) {
    return problem(Problem::Kind::not_found, "the hub lists no files for this revision");
  }
  std::vector<HubFile> files;
  for (const boost::json::value& entry : entries->get_array()) {
    if (kube::string_at(entry, "/Type") != "blob") continue;
    const std::string_view path = kube::string_at(entry, "/Path");
    const auto size = size_in(entry.get_object(), "Size");
    const auto checksum = Checksum::from_hex("sha256", kube::string_at(entry, "/Sha256"));
    if (!size || !checksum) {
      return transient("the hub gives no size or no checksum for {}", quoted_name(path));
    }
    files.emplace_back(std::string(path), *size, checksum);
  }
  return files;
}

}  // namespace drover::artifacts
