#include "cli/routing_flags.h"

#include <CLI/ExtraValidators.hpp>

#include "base/files.h"
#include "cli/flags.h"
#include "discovery/tokenizer.h"

namespace drover::cli {
namespace {

constexpr std::size_t largest_config = 1U << 20U;

}  // namespace

void RoutingFlags::add_to(CLI::App& command) {
  command_ = &command;
  CLI::Option* file = command.add_option("--config-file", config_file_, "An EndpointPickerConfig")
                          ->type_name("FILE")
                          ->group("ROUTING");
  command.add_option("--config-text", config_text_, "The same, as text")
      ->excludes(file)
      ->group("ROUTING");
  add_flow_flags(command);
  add_kv_flags(command);
}

void RoutingFlags::add_flow_flags(CLI::App& command) {
  CLI::Option* on = command.add_flag(
      "--flow-control", flow_.queueing,
      "Queue requests here, by priority and tenant, while the engines are saturated");
  const std::vector options{
      on,
      command
          .add_option("--max-concurrency", max_concurrency_,
                      "Saturated means this many requests for each endpoint; by default the "
                      "engines' queues and caches tell")
          ->check(CLI::Range(1, 1'000'000))
          ->default_str(""),
      command
          .add_option("--max-queued", flow_.default_band.max_requests,
                      "Waiting requests of one priority for one model")
          ->check(CLI::Range(1, 1'000'000)),
      add_duration(command, "--queue-timeout", flow_.ttl, "How long a request may wait there"),
      command
          .add_flag("--evict", flow_.eviction,
                    "End running requests of negative priority for higher ones that wait")
          ->needs(on)};
  for (CLI::Option* option : options) option->group("FLOW CONTROL");
}

void RoutingFlags::add_kv_flags(CLI::App& command) {
  CLI::Option* on = command.add_flag("--kv-events", kv_events_,
                                     "Follow vLLM's KV events to know exactly what is cached");
  on->group("KV EVENTS");
  const std::vector options{
      command.add_option("--kv-events-port", kv_.port, "Where engines publish, plus their rank"),
      command.add_option("--kv-events-replay-port", kv_.replay_port,
                         "Where they replay missed events; 0 for nowhere"),
      command.add_option("--kv-events-bind", kv_.bind,
                         "A ZeroMQ address that engines dial, in place of that port"),
      command.add_option("--render-url", kv_.render_url,
                         "The vLLM that turns prompts into token ids; by default an endpoint"),
      add_duration(command, "--kv-speculative-ttl", kv_.speculative_ttl,
                   "How long a prompt that was sent counts as cached without an event")};
  for (CLI::Option* option : options) option->needs(on)->group("KV EVENTS");
}

Result<discovery::RouterConfig> RoutingFlags::read_config() const {
  if (!has_config()) return discovery::RouterConfig();
  const auto text = config_file_.empty() ? config_text_ : read_file(config_file_, largest_config);
  if (!text) return wrap(text.error(), "--config-file");
  auto config = discovery::parse_router_config(*text);
  if (!config) return wrap(config.error(), config_file_.empty() ? "--config-text" : config_file_);
  return config;
}

discovery::KvOptions RoutingFlags::with_kv_flags(discovery::KvOptions kv) const {
  if (given("--kv-events-port")) kv.port = kv_.port;
  if (given("--kv-events-replay-port")) kv.replay_port = kv_.replay_port;
  if (given("--kv-events-bind")) kv.bind = kv_.bind;
  if (given("--render-url")) kv.render_url = kv_.render_url;
  if (given("--kv-speculative-ttl")) {
    kv.speculative = true;
    kv.speculative_ttl = kv_.speculative_ttl;
  }
  return kv;
}

Result<discovery::RouterConfig> RoutingFlags::resolve() const {
  auto config = read_config();
  if (!config) return config;

  routing::FlowOptions& flow = config->flow;
  if (given("--flow-control")) flow.queueing = flow_.queueing;
  if (given("--evict")) flow.eviction = flow_.eviction;
  if (given("--queue-timeout")) flow.ttl = flow_.ttl;
  if (given("--max-queued")) {
    flow.default_band.max_requests = flow_.default_band.max_requests;
    flow.max_requests = std::max(flow.max_requests, flow.default_band.max_requests);
  }
  if (max_concurrency_ > 0) {
    flow.spare_full_endpoints = true;
    flow.detector = {.kind = routing::Detector::Kind::requests,
                     .max_requests = static_cast<double>(max_concurrency_)};
  }
  for (const char* flag : {"--queue-timeout", "--max-queued"}) {
    if (given(flag) && !flow.queueing) return fail("{} has no effect without --flow-control", flag);
  }

  if (kv_events_) config->kv = with_kv_flags(config->kv.value_or(kv_));
  if (config->kv) {
    if (const auto usable = discovery::Tokenizer::check(*config->kv); !usable)
      return Failure(usable.error());
  }
  if (fallbacks > 0 && config->policy)
    return fail("--fallbacks is for Drover's own policy; set the picker's maxNumOfEndpoints");
  return config;
}

}  // namespace drover::cli
