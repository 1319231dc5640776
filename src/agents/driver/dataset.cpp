#include "agents/driver/dataset.h"

#include <boost/json/serialize.hpp>

#include "agents/dataset/keys.h"
#include "agents/dataset/task.h"
#include "base/files.h"

namespace drover::driver {
namespace {

Result<dataset::Keys> read_dataset_keys(const std::filesystem::path& from) {
  dataset::Keys keys;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(from, error)) {
    // The kubelet keeps its own folders there.
    if (std::error_code ignored; !entry.is_regular_file(ignored)) continue;
    auto content = read_file(entry.path(), dataset::most_bytes);
    if (!content) return Failure(content.error());
    keys[entry.path().filename()] = std::move(*content);
  }
  if (error) return system_failure("cannot list " + from.native(), error.value());
  return keys;
}

}  // namespace

Result<std::vector<std::string>> write_dataset_tasks(const std::filesystem::path& from,
                                                     const std::filesystem::path& into) {
  const auto datasets = read_dataset_keys(from).and_then(dataset::unpack);
  if (!datasets) return Failure(datasets.error());
  std::error_code error;
  std::filesystem::create_directories(into, error);
  if (error) return system_failure("cannot make " + into.native(), error.value());
  const std::filesystem::path folder = std::filesystem::absolute(into, error);

  std::vector<std::string> names;
  for (const dataset::Dataset& each : *datasets) {
    const std::filesystem::path documents = folder / (each.task + ".documents.jsonl");
    const dataset::TaskFiles files = dataset::task_files(each, documents.native());
    const auto written = write_file(documents, files.documents, 0644).and_then([&] {
      return write_file(folder / (each.task + ".yaml"), boost::json::serialize(files.task), 0644);
    });
    if (!written) return Failure(written.error());
    names.push_back(each.task);
  }
  return names;
}

}  // namespace drover::driver
