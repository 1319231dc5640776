#include "gateway/key_source.h"

#include "api/secret.h"
#include "base/files.h"
#include "base/log.h"

namespace drover::gateway {
namespace {

using ReadKeys = Result<std::optional<KeyEntries>>;

constexpr Duration key_period = 2s;
constexpr std::size_t largest_key_file = 1U << 20U;

Task<ReadKeys> read_secret(kube::Client& client, kube::Key name, bool optional) {
  const auto secret = co_await client.get<api::Secret>(name);
  if (!secret && !secret.error().not_found())
    co_return wrap(secret.error(), "Secret " + name.text());
  if (!secret) co_return optional ? std::nullopt : std::optional(KeyEntries());
  KeyEntries entries;
  for (const auto& [entry, bytes] : secret->data) entries.emplace(entry, bytes.content);
  co_return entries;
}

Task<ReadKeys> read_files_now(std::filesystem::path path) {
  auto entries = read_key_files(path);
  if (!entries && entries.error().cause == Cause::not_found) co_return KeyEntries();
  co_return entries;
}

std::shared_ptr<const KeyRing> ring_of(const std::optional<KeyEntries>& entries) {
  if (!entries) {
    log::info("there are no API keys, so none is asked for");
    return nullptr;
  }
  std::vector<std::string> problems;
  auto ring = std::make_shared<const KeyRing>(KeyRing::parse(*entries, problems));
  for (const std::string& problem : problems)
    log::warn("ignoring an API key", {{"error", problem}});
  if (ring->size() == 0) {
    log::warn("API keys are required and there are none, so every request is refused");
  } else {
    log::info("loaded API keys", {{"keys", ring->size()}});
  }
  return ring;
}

}  // namespace

KeySource keys_in_secret(kube::Client& client, kube::Key secret, bool optional) {
  return [&client, secret = std::move(secret), optional] {
    return read_secret(client, secret, optional);
  };
}

Result<KeyEntries> read_key_files(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) {
    files.push_back(path);
  } else {
    for (std::filesystem::directory_iterator entry(path, error), end; entry != end;
         entry.increment(error)) {
      // The kubelet's bookkeeping starts with a dot; an editor's backup would keep a revoked key
      // alive.
      const std::string name = entry->path().filename();
      if (!name.starts_with('.') && !name.ends_with('~') && entry->is_regular_file(error))
        files.push_back(*entry);
    }
    if (error) return system_failure(path.native(), error.value());
  }
  KeyEntries entries;
  for (const auto& file : files) {
    auto text = read_file(file, largest_key_file);
    // One bad file in a folder must not keep the others' revoked keys alive.
    if (!text && (file == path || text.error().cause == Cause::busy)) return Failure(text.error());
    entries.emplace(file.filename(), text.value_or(""));
  }
  return entries;
}

KeySource keys_in_files(std::filesystem::path path) {
  return [path = std::move(path)] { return read_files_now(path); };
}

Task<> follow_keys(KeySource source, Gateway& gateway) {
  std::optional<std::optional<KeyEntries>> in_force;
  bool failing = false;
  while (true) {
    const ReadKeys read = co_await source();
    if (!read && !failing) log::warn("cannot read the API keys", {{"error", read.error().message}});
    failing = !read;
    if (read && (!in_force || *in_force != *read)) {
      in_force.emplace(*read);
      gateway.set_keys(ring_of(*read));
    }
    co_await sleep_for(key_period);
  }
}

}  // namespace drover::gateway
