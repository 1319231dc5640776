#include "local/sources.h"

#include "api/config_map.h"
#include "api/secret.h"
#include "base/loop.h"

namespace drover::local {
namespace {

constexpr Duration answer_lifetime = 1min;

Result<std::optional<SourceKeys>> absent_or_failed(const kube::ApiError& error) {
  if (error.not_found()) return std::nullopt;
  return Failure(error);
}

}  // namespace

Task<Result<SourceData>> SourceReader::read(std::string ns, std::set<SourceName> names,
                                            Duration max_age) {
  if (now() >= next_sweep_) {
    std::erase_if(answers_,
                  [](const auto& known) { return now() - known.second.asked > answer_lifetime; });
    next_sweep_ = now() + answer_lifetime;
  }
  SourceData data;
  for (const SourceName& source : names) {
    auto known = answers_.find({ns, source});
    if (known == answers_.end() || now() - known->second.asked >= max_age) {
      const Instant asked = now();
      const kube::Key key{ns, source.name};
      auto keys = co_await fetch(key, source.kind);
      if (!keys) co_return wrap(keys.error(), source.text());
      known = answers_.insert_or_assign({ns, source}, Answer{asked, std::move(*keys)}).first;
    }
    if (known->second.keys) data[source] = *known->second.keys;
  }
  co_return data;
}

Task<Result<std::optional<SourceKeys>>> SourceReader::fetch(kube::Key key, SourceName::Kind kind) {
  SourceKeys keys;
  if (kind == SourceName::Kind::secret) {
    const auto secret = co_await client_->get<api::Secret>(key);
    if (!secret) co_return absent_or_failed(secret.error());
    for (const auto& [name, bytes] : secret->data) keys[name] = bytes.content;
  } else {
    const auto config_map = co_await client_->get<api::ConfigMap>(key);
    if (!config_map) co_return absent_or_failed(config_map.error());
    keys.insert(config_map->data.begin(), config_map->data.end());
    for (const auto& [name, bytes] : config_map->binary_data) keys[name] = bytes.content;
  }
  co_return keys;
}

}  // namespace drover::local
