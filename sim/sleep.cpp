// The routes that vLLM has in its development mode.
#include <fmt/ranges.h>

#include "base/text.h"
#include "sim/routes.h"

namespace drover::sim {

Task<> go_to_sleep(Call& call) {
  const net::Head& request = call.exchange.request();
  const int level = parse_number<int>(request.query("level").value_or("1")).value_or(-1);
  const std::string mode = request.query("mode").value_or("abort");
  if (level < 0 || level > 2 || (mode != "abort" && mode != "wait" && mode != "keep")) {
    co_return co_await call.respond(
        400, error_body(400, "Bad Request", "level is 0, 1 or 2, and mode is abort, wait or keep"));
  }
  Sleep& sleep = call.instance.sleep;
  Runner& runner = call.instance.runner;
  const bool was_asleep = std::exchange(sleep.paused, true) || sleep.weights_away;
  if (mode == "wait" && !was_asleep) co_await runner.until_idle();
  sleep.level = level;
  sleep.paused = true;
  sleep.weights_away |= level > 0;
  sleep.cache_away |= level > 0;
  sleep.weights_lost |= level == 2;
  runner.change([&](Engine& engine) {
    engine.pause(now());
    if (mode == "abort") engine.abort_all(now());
    if (level > 0) engine.clear_prefix_cache();
  });
  co_await call.respond(200, fmt::format(R"({{"status":"sleeping","level":{}}})", level));
}

Task<> wake_up(Call& call) {
  const net::Head& request = call.exchange.request();
  std::vector<std::string_view> tags;
  for (const std::string_view tag : {"weights", "kv_cache"}) {
    if (request.target.contains(fmt::format("tags={}", tag))) tags.push_back(tag);
  }
  const bool everything = !request.query("tags");
  Sleep& sleep = call.instance.sleep;
  if (sleep.weights_away && (everything || std::ranges::contains(tags, "weights"))) {
    co_await sleep_for(call.instance.options.wake_time);
    sleep.weights_away = false;
  }
  if (everything || std::ranges::contains(tags, "kv_cache")) sleep.cache_away = false;
  sleep.paused = sleep.weights_away || sleep.cache_away;
  if (!sleep.asleep()) {
    call.instance.runner.change([](Engine& engine) { engine.resume(now()); });
    sleep.woke.notify_all();
  }
  const std::string listed = everything ? "null" : fmt::format("{}", tags);
  co_await call.respond(200, fmt::format(R"({{"status":"awake","tags":{}}})", listed));
}

Task<> report_sleep(Call& call) {
  return call.respond(200, fmt::format(R"({{"is_sleeping":{}}})", call.instance.sleep.asleep()));
}

Task<> collective_rpc(Call& call) {
  Sleep& sleep = call.instance.sleep;
  if (!call.body.text().contains(R"("reload_weights")")) {
    return call.respond(400, error_body(400, "Bad Request", "only reload_weights is simulated"));
  }
  if (sleep.weights_away) {
    return call.respond(500, error_body(500, "InternalServerError", "wake the weights first"));
  }
  sleep.weights_lost = false;
  return call.respond(200, R"({"results":[null]})");
}

// vLLM keeps its cache while any request runs, and answers 200 all the same.
Task<> reset_prefix_cache(Call& call) {
  call.instance.runner.change([](Engine& engine) {
    if (engine.running() == 0) engine.clear_prefix_cache();
  });
  return call.respond(200, "", "");
}

}  // namespace drover::sim
