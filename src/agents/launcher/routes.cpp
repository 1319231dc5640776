#include "agents/launcher/routes.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "net/tokens.h"
#include "net/url.h"

namespace drover::agents::launcher {
namespace {

namespace json = boost::json;

constexpr std::string_view instances_path = "/v2/vllm/instances";
constexpr std::string_view watch_path = "/v2/vllm/instances/watch";
constexpr std::size_t longest_config = 64U << 10U;
constexpr Duration heartbeat_period = 5s;

net::Response reply_of(int status, std::string type, std::string body) {
  return {status, std::move(type), std::move(body), {{"Drover-Launcher", "1"}}};
}

net::Response json_reply(int status, const json::object& body) {
  return reply_of(status, "application/json", json::serialize(body));
}

net::Response invalid(std::string_view where, std::string_view message) {
  const json::object problem{{"type", "value_error"},
                             {"loc", json::array(1, json::string(where))},
                             {"msg", valid_utf8(message)}};
  return json_reply(422, {{"detail", json::array(1, problem)}});
}

net::Response not_allowed() { return refusal(405, "Method Not Allowed"); }

net::Response index_page() {
  const auto route = [](std::string_view method, std::string_view rest) {
    return fmt::format("{} {}{}", method, instances_path, rest);
  };
  const json::object endpoints{{"index", "GET /"},
                               {"health", "GET /health"},
                               {"create_instance", route("POST", "")},
                               {"create_named_instance", route("PUT", "/{instance_id}")},
                               {"delete_instance", route("DELETE", "/{instance_id}")},
                               {"delete_all_instances", route("DELETE", "")},
                               {"get_instance_status", route("GET", "/{instance_id}")},
                               {"get_all_instances", route("GET", "")},
                               {"get_instance_logs", route("GET", "/{instance_id}/log")},
                               {"watch_instances", route("GET", "/watch")}};
  return json_reply(200,
                    {{"name", "drover launcher"}, {"version", "2.0"}, {"endpoints", endpoints}});
}

net::Response log_page(const Output& output, std::string_view range_header) {
  const auto range = range_header.empty() ? ByteRange() : ByteRange::parse(range_header);
  if (!range) return refusal(400, range.error().message);
  const auto [first, text] = output.read(*range);
  const int status = text.empty() ? 416 : range_header.empty() ? 200 : 206;
  net::Response page = reply_of(status, "application/octet-stream", std::string(text));
  const std::string span =
      text.empty() ? "*" : fmt::format("{}-{}", first, first + text.size() - 1);
  page.headers.emplace_back("Content-Range", fmt::format("bytes {}/{}", span, output.size()));
  if (!text.empty()) page.headers.emplace_back("Accept-Ranges", "bytes");
  return page;
}

json::array states_of(const std::vector<InstancePtr>& instances) {
  json::array states;
  for (const InstancePtr& instance : instances) states.emplace_back(instance->state());
  return states;
}

// In any spelling that FastAPI takes.
std::optional<bool> truth_of(std::string_view word) {
  const auto is = [word](std::string_view other) { return equals_ignoring_case(word, other); };
  if (std::ranges::any_of(std::array{"true", "1", "yes", "on", "t", "y"}, is)) return true;
  if (std::ranges::any_of(std::array{"false", "0", "no", "off", "f", "n"}, is)) return false;
  return std::nullopt;
}

// A reader that falls out of the journal sees the stream end.
Task<> stream_events(net::Exchange& exchange, Journal& journal, std::int64_t since,
                     std::string first_lines) {
  const bool beats = truth_of(exchange.request().query("heartbeat").value_or("0")) == true;
  exchange.begin(200,
                 "Content-Type: application/x-ndjson\r\nX-Content-Type-Options: nosniff\r\n"
                 "Drover-Launcher: 1\r\n");
  for (std::string lines = std::move(first_lines);;) {
    if (!co_await exchange.write(lines)) co_return;
    if (since == journal.revision()) {
      co_await wait_until(journal.grown(), beats ? now() + heartbeat_period : never);
    }
    if (!journal.reaches(since)) break;
    lines = since == journal.revision() ? "\n" : journal.line_after(since++);
  }
  co_await exchange.finish();
}

}  // namespace

net::Response refusal(int status, std::string_view message) {
  return json_reply(status, {{"detail", valid_utf8(message)}});
}

Task<> Routes::serve(net::Exchange& exchange) {
  const net::Head& request = exchange.request();
  const bool admitted = token_.admits(request);
  if (admitted && request.method == "GET" && request.path() == watch_path) {
    co_return co_await watch(exchange);
  }
  const net::Response response = co_await answer(exchange, admitted);
  co_await exchange.respond(response);
}

Task<net::Response> Routes::answer(net::Exchange& exchange, bool admitted) {
  const net::Head& request = exchange.request();
  const std::string_view path = request.path();
  const bool reads = request.method == "GET";
  if (path == "/health") co_return reads ? json_reply(200, {{"status", "OK"}}) : not_allowed();
  if (!admitted) {
    // For kubelets. A caller with a wrong token must not take it for an empty list.
    if (reads && path == instances_path && request.get("authorization").empty()) {
      co_return json_reply(200, counts());
    }
    net::Response denied = refusal(401, "the token is missing or wrong");
    denied.headers.emplace_back("WWW-Authenticate", "Bearer");
    co_return denied;
  }
  if (path == "/") co_return reads ? index_page() : not_allowed();
  if (path == instances_path) co_return co_await answer_for_all(exchange);
  if (!path.starts_with(instances_path) || path[instances_path.size()] != '/') {
    co_return refusal(404, "Not Found");
  }
  co_return co_await answer_for_one(exchange, path.substr(instances_path.size() + 1));
}

Task<net::Response> Routes::answer_for_all(net::Exchange& exchange) {
  const net::Head& request = exchange.request();
  if (request.method == "GET") co_return co_await list(request);
  if (request.method == "POST") co_return co_await create(exchange, net::new_uuid(random_));
  if (request.method != "DELETE") co_return not_allowed();
  const std::vector<InstancePtr> all = instances_->all();
  if (const auto removed = co_await instances_->remove(all); !removed) {
    co_return refusal(500, removed.error().message);
  }
  co_return json_reply(200, {{"status", "all_stopped"},
                             {"stopped_instances", states_of(all)},
                             {"total_stopped", all.size()}});
}

// `route` is ID or ID/log.
Task<net::Response> Routes::answer_for_one(net::Exchange& exchange, std::string_view route) {
  const net::Head& request = exchange.request();
  const auto parts = cut(route, "/");
  if (route.empty() || (parts && parts->second != "log")) co_return refusal(404, "Not Found");
  const auto id = net::percent_decode(parts ? parts->first : route);
  if (!id) co_return invalid("path", id.error().message);
  if (!parts && request.method == "PUT") co_return co_await create(exchange, *id);
  const bool deletes = !parts && request.method == "DELETE";
  if (!deletes && request.method != "GET") co_return not_allowed();

  const InstancePtr instance = instances_->find(*id);
  if (!instance) co_return refusal(404, fmt::format("Instance {} not found", *id));
  if (parts) co_return log_page(instance->output, request.get("range"));
  if (deletes) {
    const auto removed = co_await instances_->remove(std::vector(1, instance));
    if (!removed) co_return refusal(500, removed.error().message);
  } else {
    co_await instances_->measure();
  }
  co_return json_reply(200, instance->state());
}

json::object Routes::counts() const {
  const auto is_running = [](const InstancePtr& instance) { return !instance->exit_code; };
  return {{"revision", instances_->journal().revision()},
          {"total_instances", instances_->all().size()},
          {"running_instances", std::ranges::count_if(instances_->all(), is_running)}};
}

Task<net::Response> Routes::list(const net::Head& request) {
  const auto detail = truth_of(request.query("detail").value_or("true"));
  if (!detail) co_return invalid("query", "detail must be true or false");
  json::object page;
  if (*detail) {
    co_await instances_->measure();
    page = counts();
    page["instances"] = states_of(instances_->all());
  } else {
    json::array ids;
    for (const InstancePtr& instance : instances_->all()) ids.emplace_back(instance->id);
    page = {{"revision", instances_->journal().revision()},
            {"instance_ids", ids},
            {"count", ids.size()}};
  }
  page["epoch"] = epoch_;
  co_return json_reply(200, page);
}

Task<net::Response> Routes::create(net::Exchange& exchange, std::string id) {
  net::Body body(&budget_);
  if (const auto read = co_await exchange.read_body(body, longest_config); !read) {
    co_return refusal(read.error().cause == Cause::too_large ? 413 : 400,
                      "cannot read the body: " + read.error().message);
  }
  if (const auto fine = check_instance_id(id); !fine) {
    co_return invalid("path", fine.error().message);
  }
  auto config = Config::parse(body.text());
  if (!config) co_return invalid("body", config.error().message);
  if (instances_->find(id)) co_return refusal(409, fmt::format("Instance {} already exists", id));
  const auto made = instances_->create(id, std::move(*config));
  if (made) co_return json_reply(201, (*made)->state());
  log::warn("refused an instance", {{"instance", id}, {"cause", made.error().message}});
  co_return refusal(500, made.error().message);
}

Task<> Routes::watch(net::Exchange& exchange) {
  Journal& journal = instances_->journal();
  const auto asked = exchange.request().query("since");
  const auto since = asked ? parse_number<std::int64_t>(*asked) : journal.revision();
  if (!since) {
    co_await exchange.respond(invalid("query", "since must be a whole number"));
  } else if (exchange.request().query("epoch").value_or(epoch_) != epoch_) {
    co_await exchange.respond(refusal(410, "the launcher has restarted: list again"));
  } else if (!journal.reaches(*since)) {
    co_await exchange.respond(refusal(410, "that revision is not available: list again"));
  } else {
    std::string present;
    for (const InstancePtr& instance : instances_->all()) {
      if (!asked) present += event_line("CREATED", instance->state());
    }
    co_await stream_events(exchange, journal, *since, std::move(present));
  }
}

}  // namespace drover::agents::launcher
