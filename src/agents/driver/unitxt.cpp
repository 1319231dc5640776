#include "agents/driver/unitxt.h"

#include <algorithm>
#include <array>

#include <boost/json/serialize.hpp>

#include "agents/driver/folders.h"
#include "base/text.h"
#include "base/yaml.h"
#include "kube/json_text.h"

namespace drover::driver {

Result<> write_recipes(std::span<const std::string> recipes, const std::filesystem::path& tasks) {
  Result<> written;
  std::error_code missing;
  if (!recipes.empty() && !std::filesystem::exists(tasks / "unitxt", missing)) {
    written = save_file(tasks / "unitxt", unitxt_include);
  }
  for (std::size_t i = 0; written && i < recipes.size(); ++i) {
    const std::string name = fmt::format("tr_{}", i);
    const boost::json::object task{{"task", name}, {"include", "unitxt"}, {"recipe", recipes[i]}};
    written = save_file(tasks / (name + ".yaml"), yaml::format(task));
  }
  return written;
}

Result<> write_artifact(std::string_view artifact, const std::filesystem::path& catalog) {
  static constexpr auto types =
      std::to_array<std::string_view>({"card", "template", "system_prompt", "metric", "task"});
  const auto typed = cut(artifact, "|");
  const auto named = typed ? cut(typed->second, "|") : std::nullopt;
  if (!typed || !named || !std::ranges::contains(types, typed->first)) {
    return fail("an artifact is not TYPE|NAME|VALUE, with one of the types {}",
                "card, template, system_prompt, metric and task");
  }
  const auto [name, value] = *named;
  if (!is_plain_name(name) || name.starts_with('.') || name.ends_with('.') || name.contains("..")) {
    return fail("the name of the {} {:?} must be words of letters, digits, _ and - between dots",
                typed->first, truncate(name, 100));
  }
  std::string text(without_bom(value));
  if (typed->first == "system_prompt") {
    text = boost::json::serialize(
        boost::json::object{{"__type__", "textual_system_prompt"}, {"text", valid_utf8(text)}});
  } else if (!kube::parse_json(text).value_or(nullptr).is_object()) {
    return fail("the {} {} is not a JSON object", typed->first, name);
  }
  std::string path(name);
  std::ranges::replace(path, '.', '/');
  return save_file(catalog / fmt::format("{}s/{}.json", typed->first, path), text);
}

}  // namespace drover::driver
