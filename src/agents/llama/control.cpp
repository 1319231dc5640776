#include "agents/llama/control.h"

#include <algorithm>

#include "agents/llama/replies.h"
#include "base/plain_text.h"
#include "engine/models.h"

namespace drover::agents::llama {
namespace {

constexpr Duration scrape_patience = 1min;

net::Response invalid_input(std::string_view message) {
  return error_reply(400, "InvalidUserInput", message);
}

net::Response sleeper_metrics(Supervisor& supervisor) {
  Amounts amounts = supervisor.lineage().amounts_beside(nullptr);
  for (const std::string_view gauge : {running_gauge, waiting_gauge}) amounts.emplace(gauge, 0);
  return {.content_type = "text/plain; version=0.0.4",
          .body = page_of(amounts) + sleep_gauge(supervisor.keeps_weights() ? 1 : 2)};
}

}  // namespace

Task<net::Response> load_route(Supervisor& supervisor, std::string_view body) {
  const json::value request = json_or_null(body);
  if (!request.is_object()) co_return invalid_input("The body must be a JSON object.");
  const std::string name(string_at(request, "/lora_name"));
  const std::string path(string_at(request, "/lora_path"));
  const json::value& in_place = value_at(request, "/load_inplace");
  if (name.empty() || path.empty()) {
    co_return invalid_input("Both 'lora_name' and 'lora_path' must be provided.");
  }
  if (name.size() > engine::longest_model_name || has_control_characters(name + path)) {
    co_return invalid_input(
        fmt::format("'lora_name' may have {} bytes, and neither it nor 'lora_path' a control "
                    "character.",
                    engine::longest_model_name));
  }
  if (!in_place.is_null() && !in_place.is_bool()) {
    co_return invalid_input("'load_inplace' must be true or false.");
  }
  const auto loaded = co_await supervisor.load(name, path, in_place == true);
  if (!loaded) co_return refusal_reply(loaded.error());
  co_return net::Response{.body =
                              fmt::format("Success: LoRA adapter '{}' added successfully.", name)};
}

Task<net::Response> unload_route(Supervisor& supervisor, std::string_view body) {
  const std::string name(string_at(json_or_null(body), "/lora_name"));
  if (name.empty()) {
    co_return invalid_input("'lora_name' needs to be provided to unload a LoRA adapter.");
  }
  if (!co_await supervisor.unload(name)) {
    co_return error_reply(404, "NotFoundError",
                          fmt::format("The lora adapter '{}' cannot be found.", name));
  }
  co_return net::Response{
      .body = fmt::format("Success: LoRA adapter '{}' removed successfully.", name)};
}

Task<net::Response> metrics_route(Supervisor& supervisor) {
  if (supervisor.asleep()) co_return sleeper_metrics(supervisor);
  const Child::Lease child(supervisor.lineage().serving());
  auto page = co_await child->scrape(scrape_patience);
  if (supervisor.asleep()) co_return sleeper_metrics(supervisor);  // It has gone to sleep since.
  if (!page) co_return error_reply(502, "server_error", page.error().message);
  net::Response response{page->head.status, std::string(page->head.get("content-type"))};
  if (response.status != 200) {
    response.body = std::move(page->body);
    co_return response;
  }
  Amounts amounts = supervisor.lineage().amounts_beside(&*child);
  amounts[std::string(waiting_gauge)] += static_cast<double>(child->turns().waiting());
  std::vector<std::string_view> running;
  for (const auto& [name, adapter] : supervisor.adapters()) {
    if (adapter->requests > 0) running.push_back(name);
  }
  const auto time = wall_now().time_since_epoch();
  response.body =
      with_amounts_added(page->body, amounts) + adapter_gauge(running, to_seconds(time));
  if (supervisor.may_sleep()) response.body += sleep_gauge(0);
  co_return response;
}

net::Response models_route(Supervisor& supervisor, bool with_paths) {
  const Child& child = *supervisor.lineage().latest();
  json::value page = child.model_list();
  json::array& models = page.at("data").as_array();
  json::object& first = models.at(0).as_object();
  first["parent"] = nullptr;
  if (with_paths) first["root"] = child.model_path();

  const json::object base = first;
  for (const auto& [name, adapter] : supervisor.adapters()) {
    json::object entry = base;
    entry.erase("aliases");
    entry["id"] = name;
    entry["parent"] = base.at("id");
    if (with_paths) entry["root"] = adapter->root;
    models.emplace_back(std::move(entry));
  }
  return {.content_type = "application/json", .body = json::serialize(page)};
}

}  // namespace drover::agents::llama
