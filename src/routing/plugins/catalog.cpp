#include "routing/plugins/catalog.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include <fmt/ranges.h>

namespace drover::routing::plugins {

Catalog::Catalog(const Settings& root) {
  for (const Settings& entry : root.sections("plugins")) {
    std::string type = entry.required_text("type");
    std::string name = entry.text("name", type);
    entry.call(name);
    if (declares(name)) entry.refuse("name", "another plugin has this name");
    plugins_.emplace_back(std::move(name), std::move(type), entry, entry.section("parameters"));
  }
}

bool Catalog::declares(std::string_view name) const {
  return std::ranges::contains(plugins_, name, &Declared::name);
}

std::vector<Declared> Catalog::claim(std::string_view type) {
  claimed_.emplace_back(type);
  std::vector<Declared> found;
  std::ranges::copy_if(plugins_, std::back_inserter(found),
                       [&](const Declared& plugin) { return plugin.type == type; });
  return found;
}

Result<> Catalog::all_claimed() const {
  std::vector<std::string> lacking;
  for (const auto& [place, plugin] : std::views::enumerate(plugins_)) {
    if (!plugin.type.empty() && !std::ranges::contains(claimed_, plugin.type))
      lacking.push_back(fmt::format("{:?} (plugins[{}])", plugin.type, place));
  }
  if (lacking.empty()) return {};
  return fail(Cause::not_found, "Drover has no plugin of type {}", fmt::join(lacking, " or "));
}

bool Catalog::check_reference(const Settings& holder, std::string_view key,
                              std::string_view implied) const {
  const std::string name = holder.text(key);
  if (name.empty()) return false;
  if (declares(name)) return true;
  if (name != implied) holder.refuse(key, fmt::format("no plugin is named {:?}", name));
  return false;
}

}  // namespace drover::routing::plugins
