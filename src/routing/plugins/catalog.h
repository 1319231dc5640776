#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "routing/plugins/settings.h"

namespace drover::routing::plugins {

struct Declared {
  std::string name;
  std::string type;
  Settings entry;
  Settings parameters;
};

// The `plugins` of a configuration. Each reader claims the types that it implements, and those
// left over are the ones that we lack.
class Catalog {
 public:
  explicit Catalog(const Settings& root);

  const std::vector<Declared>& all() const { return plugins_; }
  bool declares(std::string_view name) const;

  // In the order of the file.
  std::vector<Declared> claim(std::string_view type);
  Result<> all_claimed() const;

  // What the plugin that `key` refers to was read as. Null if the key is absent, or with an error
  // if it names anything else. `kind` completes "is not ...".
  template <class T>
  const T* resolve(const Settings& holder, std::string_view key, const StringMap<T>& plugins,
                   std::string_view kind) const {
    const std::string name = holder.text(key);
    if (const auto found = plugins.find(name); found != plugins.end()) return &found->second;
    if (check_reference(holder, key)) holder.refuse(key, fmt::format("{:?} is not {}", name, kind));
    return nullptr;
  }

  // Whether `key` names a declared plugin. It may also be absent or name `implied`.
  bool check_reference(const Settings& holder, std::string_view key,
                       std::string_view implied = {}) const;

 private:
  std::vector<Declared> plugins_;
  std::vector<std::string> claimed_;
};

}  // namespace drover::routing::plugins
