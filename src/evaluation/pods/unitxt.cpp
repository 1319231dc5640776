// Unitxt's recipes and artifacts.

#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "base/text.h"
#include "evaluation/pods/parts.h"
#include "kube/json_text.h"

namespace drover::evaluation::pods {
namespace {

using workload::object;

struct ArtifactKind {
  std::string_view type;   // In the driver's flag, and with an s, in the catalog.
  std::string_view field;  // Of `taskList.custom`.
  std::vector<api::CustomArtifact> api::CustomArtifacts::* list;
  std::array<std::string_view, 2> keys;  // What its JSON must have. None means plain text.
};

using Custom = api::CustomArtifacts;
constexpr ArtifactKind template_kind{
    "template", "templates", &Custom::templates, {"input_format", "output_format"}};
constexpr ArtifactKind prompt_kind{"system_prompt", "systemPrompts", &Custom::system_prompts, {}};
constexpr ArtifactKind metric_kind{"metric", "metrics", &Custom::metrics, {"__type__"}};
constexpr ArtifactKind task_kind{"task", "tasks", &Custom::tasks, {"__type__", "input_fields"}};
constexpr std::array artifact_kinds{&template_kind, &prompt_kind, &metric_kind, &task_kind};

// Unitxt lets `name[key=value,...]` override an entry's fields. Outside brackets, a comma or an
// equals sign would begin another part of the recipe.
bool is_catalog_name(std::string_view name) {
  int depth = 0;
  for (const char c : name) {
    depth += static_cast<int>(c == '[') - static_cast<int>(c == ']');
    const bool fits = depth > 0 ? static_cast<unsigned char>(c) >= ' '
                                : depth == 0 && is_made_of({&c, 1}, "._-()]");
    if (!fits) return false;
  }
  return depth == 0 && !name.starts_with('-') && !name.starts_with('.') && !name.contains("..");
}

Checked<> check_catalog_name(std::string_view name, std::string_view where) {
  if (is_catalog_name(name)) return {};
  return object("InvalidSpec", "{}: {:?} is not a name in Unitxt's catalog", where,
                truncate(name, 80));
}

Checked<json::value> artifact_json(std::string_view text, std::span<const std::string_view> keys,
                                   std::string_view where) {
  auto parsed = kube::parse_json(text);
  if (!parsed || !parsed->is_object())
    return object("InvalidSpec", "{}: it must be a JSON object", where);
  for (const std::string_view key : keys) {
    if (!key.empty() && !parsed->get_object().contains(key))
      return object("InvalidSpec", "{}: its JSON has no {:?}", where, key);
  }
  return std::move(*parsed);
}

Checked<> check_part(const api::RecipePart& part, const ArtifactKind& kind, const Custom& custom,
                     std::string_view where) {
  if (!part.name.empty()) return check_catalog_name(part.name, where);
  if (part.ref.empty()) return object("InvalidSpec", "{}: give a name or a ref", where);
  const auto& list = custom.*kind.list;
  const auto found = std::ranges::find(list, part.ref, &api::CustomArtifact::name);
  if (found == list.end()) {
    return object("InvalidSpec", "{}: taskList.custom.{} has no {:?}", where, kind.field,
                  truncate(part.ref, 80));
  }
  if (kind.keys[0].empty()) return {};
  const std::string place = fmt::format("taskList.custom.{}[{}]", kind.field, found - list.begin());
  const auto parsed = artifact_json(found->value, kind.keys, place);
  if (!parsed) return workload::Objected(parsed.error());
  if (&kind == &task_kind && kube::string_at(*parsed, "/__type__") != "task")
    return object("InvalidSpec", R"({}: its "__type__" must be "task")", place);
  return {};
}

Checked<> check_card(const api::RecipeCard& card, const std::string& where) {
  if (!card.custom.empty()) {
    constexpr std::array<std::string_view, 1> keys{"loader"};
    return artifact_json(card.custom, keys, where + ".custom").transform([](const auto&) {});
  }
  if (card.name.empty()) return object("InvalidSpec", "{}: give a name or a custom card", where);
  return check_catalog_name(card.name, where);
}

Checked<> check_recipe(const api::TaskRecipe& recipe, const Custom& custom,
                       const std::string& where) {
  Checked<> fine = check_card(recipe.card, where + ".card");
  const auto also = [&](const std::optional<api::RecipePart>& part, const ArtifactKind& kind,
                        std::string_view field) {
    if (fine && part) fine = check_part(*part, kind, custom, fmt::format("{}.{}", where, field));
  };
  also(recipe.prompt_template, template_kind, "template");
  also(recipe.system_prompt, prompt_kind, "systemPrompt");
  also(recipe.task, task_kind, "task");
  for (const api::RecipePart& each : recipe.metrics) also(each, metric_kind, "metrics");
  if (!fine) return fine;
  if (std::min({recipe.loader_limit.value_or(0), recipe.num_demos.value_or(0)}) < 0)
    return object("InvalidSpec", "{}: loaderLimit and numDemos cannot be negative", where);
  return check_catalog_name(recipe.format, where + ".format");
}

// Each dot becomes a folder.
Checked<> check_artifact_names(const ArtifactKind& kind, const Custom& custom) {
  std::set<std::string_view> seen;
  for (const auto& [name, value] : custom.*kind.list) {
    if (name.empty() || !is_made_of(name, "._-") || name.size() > 200 || name.contains("..") ||
        name.starts_with('.') || name.starts_with('-') || name.ends_with('.')) {
      return object("InvalidSpec",
                    "taskList.custom.{}: the name {:?} must be words of letters, digits, _ and -, "
                    "joined by dots",
                    kind.field, truncate(name, 80));
    }
    if (!seen.insert(name).second)
      return object("InvalidSpec", "taskList.custom.{}: two are called {:?}", kind.field, name);
  }
  return {};
}

std::string catalog_entry(const api::RecipePart& part, const ArtifactKind& kind) {
  return part.name.empty() ? fmt::format("{}s.{}", kind.type, part.ref) : part.name;
}

std::string recipe_text(const api::TaskRecipe& recipe, std::string_view card) {
  std::string text = fmt::format("card={}", card);
  const auto add = [&](const std::optional<api::RecipePart>& part, const ArtifactKind& kind) {
    if (part) text += fmt::format(",{}={}", kind.type, catalog_entry(*part, kind));
  };
  add(recipe.prompt_template, template_kind);
  add(recipe.system_prompt, prompt_kind);
  add(recipe.task, task_kind);
  std::vector<std::string> metrics;
  metrics.reserve(recipe.metrics.size());
  for (const auto& each : recipe.metrics) metrics.push_back(catalog_entry(each, metric_kind));
  if (!metrics.empty()) text += fmt::format(",metrics=[{}]", fmt::join(metrics, ","));
  if (!recipe.format.empty()) text += ",format=" + recipe.format;
  if (recipe.loader_limit) text += fmt::format(",loader_limit={}", *recipe.loader_limit);
  if (recipe.num_demos) text += fmt::format(",num_demos={}", *recipe.num_demos);
  if (recipe.demos_pool_size) text += fmt::format(",demos_pool_size={}", *recipe.demos_pool_size);
  return text;
}

}  // namespace

Checked<> check_recipes(const api::TaskList& tasks) {
  for (const ArtifactKind* kind : artifact_kinds) {
    if (auto fine = check_artifact_names(*kind, tasks.custom); !fine) return fine;
  }
  for (const auto& [index, recipe] : std::views::enumerate(tasks.task_recipes)) {
    const std::string where = fmt::format("taskList.taskRecipes[{}]", index);
    if (auto fine = check_recipe(recipe, tasks.custom, where); !fine) return fine;
  }
  return {};
}

std::vector<std::string> recipe_flags(const api::TaskList& tasks) {
  std::vector<std::string> flags;
  int cards = 0;
  for (const api::TaskRecipe& recipe : tasks.task_recipes) {
    std::string card = recipe.card.name;
    if (!recipe.card.custom.empty()) {
      flags.push_back(
          fmt::format("--custom-artifact=card|custom_{}|{}", cards, recipe.card.custom));
      card = fmt::format("cards.custom_{}", cards++);
    }
    flags.push_back("--task-recipe=" + recipe_text(recipe, card));
  }
  for (const ArtifactKind* kind : artifact_kinds) {
    for (const auto& [name, value] : tasks.custom.*kind->list)
      flags.push_back(fmt::format("--custom-artifact={}|{}|{}", kind->type, name, value));
  }
  return flags;
}

}  // namespace drover::evaluation::pods
