// The list of models, and the routes that change it.
#include <algorithm>
#include <ranges>

#include <boost/json/parse.hpp>
#include <fmt/ranges.h>

#include "base/files.h"
#include "sim/answer.h"
#include "sim/routes.h"

namespace drover::sim {
namespace {

// Null if the text is not an object with that key.
boost::json::value json_member(std::string_view text, std::string_view key) {
  boost::system::error_code ignored;
  const boost::json::value document = boost::json::parse(text, ignored);
  const auto* value = document.is_object() ? document.get_object().if_contains(key) : nullptr;
  return value != nullptr ? *value : nullptr;
}

std::string string_in_body(const Call& call, std::string_view key) {
  const boost::json::value value = json_member(call.body.text(), key);
  return value.is_string() ? std::string(value.get_string()) : "";
}

Task<> adapter_error(Call& call, int status, std::string_view message) {
  const std::string_view type = status == 400
                                    ? "InvalidUserInput"
                                    : (status == 404 ? "NotFoundError" : "InternalServerError");
  return call.respond(status, error_body(status, type, message));
}

Result<> check_adapter_files(const std::filesystem::path& folder, std::size_t max_rank) {
  const auto config = read_file(folder / "adapter_config.json");
  if (!config) return fail(Cause::not_found, "No adapter found for <path>");
  const boost::json::value rank = json_member(*config, "r");
  if (!rank.is_int64()) return fail("adapter_config.json has no rank `r`");
  if (std::cmp_greater(rank.get_int64(), max_rank)) {
    return fail("LoRA rank {} is greater than max_lora_rank {}.", rank.get_int64(), max_rank);
  }
  std::error_code ignored;
  if (!std::filesystem::exists(folder / "adapter_model.safetensors", ignored) &&
      !std::filesystem::exists(folder / "adapter_model.bin", ignored)) {
    return fail("<path> doesn't contain tensors");
  }
  return {};
}

}  // namespace

// As in vLLM, the gauge has no series before the first request, and old series stay.
void Instance::note_running_adapters() {
  if (stats.requests == 0) return;
  const auto names = runner.engine().running_adapters() | std::views::keys;
  adapter_sets[fmt::to_string(fmt::join(names, ","))] = unix_seconds();
  if (adapter_sets.size() <= max_adapter_sets) return;
  adapter_sets.erase(
      std::ranges::min_element(adapter_sets, {}, [](const auto& set) { return set.second; }));
}

Task<> list_models(Call& call) {
  const Options& options = call.instance.options;
  const std::string base = json_string(options.models.front());
  std::vector<std::string> cards;
  const auto add_card = [&](std::string_view name, std::string_view root, bool is_adapter) {
    cards.push_back(fmt::format(
        R"({{"id":{},"object":"model","created":{:.0f},"owned_by":"vllm","root":{},"parent":{},)"
        R"("max_model_len":{},"permission":[]}})",
        json_string(name), unix_seconds(), json_string(root), is_adapter ? base : "null",
        is_adapter ? "null" : std::to_string(options.max_model_len)));
  };
  for (const std::string& name : options.models) add_card(name, options.models.front(), false);
  for (const auto& [name, path] : call.instance.adapters) add_card(name, path, true);
  return call.respond(200,
                      fmt::format(R"({{"object":"list","data":[{}]}})", fmt::join(cards, ",")));
}

Task<> load_adapter(Call& call) {
  const Options& options = call.instance.options;
  auto& adapters = call.instance.adapters;
  const std::string name = string_in_body(call, "lora_name");
  const std::string path = string_in_body(call, "lora_path");
  if (name.empty() || path.empty()) {
    co_return co_await adapter_error(call, 400, "'lora_name' and 'lora_path' must be provided.");
  }
  if (std::ranges::contains(options.models, name)) {
    co_return co_await adapter_error(
        call, 400, fmt::format("The name '{}' conflicts with a served base model.", name));
  }
  if (adapters.contains(name) && json_member(call.body.text(), "load_inplace") != true) {
    co_return co_await adapter_error(call, 400, fmt::format("'{}' has already been loaded.", name));
  }
  if (options.check_adapter_files) {
    if (const auto usable = check_adapter_files(path, options.max_lora_rank); !usable) {
      const int status = usable.error().cause == Cause::not_found ? 404 : 500;
      co_return co_await adapter_error(call, status, usable.error().message);
    }
  }
  co_await sleep_for(options.adapter_load_time);
  if (adapters.size() >= Instance::max_adapters) {
    co_return co_await adapter_error(
        call, 500, fmt::format("The simulator holds at most {} adapters.", Instance::max_adapters));
  }
  adapters[name] = path;
  co_await call.respond(200, fmt::format("Success: '{}' added successfully.", name), "");
}

Task<> unload_adapter(Call& call) {
  const std::string name = string_in_body(call, "lora_name");
  if (name.empty()) return adapter_error(call, 400, "'lora_name' needs to be provided.");
  if (call.instance.adapters.erase(name) == 0) {
    return adapter_error(call, 404, fmt::format("'{}' cannot be found.", name));
  }
  return call.respond(200, fmt::format("Success: '{}' removed successfully.", name), "");
}

}  // namespace drover::sim
