#include "engine/models.h"

#include <algorithm>

#include <boost/json.hpp>

#include "base/text.h"
#include "engine/lora_json.h"

namespace drover::engine {
namespace {

namespace json = boost::json;

std::string name_in(const json::value& value) {
  const json::string* text = value.if_string();
  return text != nullptr && text->size() <= longest_model_name ? std::string(*text) : std::string();
}

Model model_in(const json::value& entry) {
  const std::int64_t* length = field_of(entry, "max_model_len").if_int64();
  if (length == nullptr) length = field_of(field_of(entry, "meta"), "n_ctx").if_int64();
  return {.id = name_in(field_of(entry, "id")),
          .owned_by = name_in(field_of(entry, "owned_by")),
          .parent = name_in(field_of(entry, "parent")),
          .max_model_len = length != nullptr ? *length : 0};
}

// Ollama lists "NAME:latest", owned by "library" or by the first part of NAME, and answers to NAME.
std::string without_default_tag(const Model& model) {
  constexpr std::string_view tag = ":latest";
  const bool is_ollama = model.owned_by == "library" || model.id.contains(model.owned_by + "/");
  return is_ollama && model.id.ends_with(tag) ? model.id.substr(0, model.id.size() - tag.size())
                                              : "";
}

}  // namespace

Result<std::vector<Model>> parse_models(std::string_view body) {
  boost::system::error_code error;
  const json::value page = json::parse(body, error);
  const json::array* entries = field_of(page, "data").if_array();
  if (entries == nullptr) return fail(Cause::malformed, "not a JSON object with a `data` list");

  std::vector<Model> models;
  for (const json::value& entry : *entries) {
    Model model = model_in(entry);
    models.push_back(model);
    model.id = without_default_tag(model);
    if (!model.id.empty()) models.push_back(model);
    if (const json::array* aliases = field_of(entry, "aliases").if_array()) {
      for (const json::value& alias : *aliases) {
        if (models.size() > 2 * most_models_per_engine) break;
        model.id = name_in(alias);
        models.push_back(model);
      }
    }
    if (models.size() > 2 * most_models_per_engine) break;
  }
  std::erase_if(models, [](const Model& model) { return model.id.empty(); });
  std::ranges::stable_sort(models, {}, &Model::id);
  models.erase(std::ranges::unique(models, {}, &Model::id).begin(), models.end());
  if (std::max(models.size(), entries->size()) > most_models_per_engine) {
    return fail(Cause::too_large, "more than {} models", most_models_per_engine);
  }
  return models;
}

}  // namespace drover::engine
