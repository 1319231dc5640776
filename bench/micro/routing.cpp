// What routing one request costs, apart from its I/O.
#include <deque>

#include <benchmark/benchmark.h>
#include <simdjson.h>

#include "base/text.h"
#include "bench/load/chats.h"
#include "routing/balancer.h"
#include "routing/request.h"

namespace drover::routing {
namespace {

// Many, so that the branch predictor cannot learn where the escapes are.
std::vector<std::string> chat_bodies(std::int64_t bytes, std::size_t count = 64) {
  load::Chats chats({.host = "bench", .bytes = static_cast<std::size_t>(bytes)});
  std::vector<std::string> bodies(count);
  for (std::string& body : bodies) {
    const load::Chat chat = chats.next();
    for (const std::string_view part : chat.parts()) body += part;
    body.erase(0, body.find("\r\n\r\n") + 4);
    body.reserve(body.size() + simdjson::SIMDJSON_PADDING);
  }
  return bodies;
}

void parse_and_hash(benchmark::State& state) {
  const auto bodies = chat_bodies(state.range());
  const Api& api = *api_for("/v1/chat/completions");
  std::size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    ensure(parse_request(api, bodies[next++ % bodies.size()]).has_value(), "the chat is valid");
  }
}
BENCHMARK(parse_and_hash)->Arg(4000)->Arg(200'000)->Unit(benchmark::kMicrosecond);

// The alternative to JsonReader, which would still have to walk the tree and hash.
void simdjson_parse_only(benchmark::State& state) {
  const auto bodies = chat_bodies(state.range());
  simdjson::dom::parser parser;
  std::size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    ensure(parser.parse(bodies[next++ % bodies.size()]).error() == simdjson::SUCCESS,
           "the chat is valid");
  }
}
BENCHMARK(simdjson_parse_only)->Arg(4000)->Arg(200'000)->Unit(benchmark::kMicrosecond);

// With four requests running for each endpoint, half of them still in prefill.
void pick_among(benchmark::State& state) {
  const Loop loop;
  std::vector<Prompt> prompts;
  for (const std::string& body : chat_bodies(4000, 8192)) {
    prompts.push_back(parse_request(*api_for("/v1/chat/completions"), body).value().prompt);
  }
  Route route;
  for (std::int64_t i = 0; i < state.range(); ++i) {
    const net::Origin origin{.address = {"10.0.0.1", static_cast<std::uint16_t>(i)}};
    route.endpoints.push_back(std::make_shared<Endpoint>("", origin));
  }
  route.index_endpoints();
  Balancer balancer;
  std::deque<Assignment> running;
  std::size_t next = 0;
  const auto pick = [&] {
    const Query query{.prompt = &prompts[next++ % prompts.size()], .streamed = true};
    running.push_back(balancer.pick(route, query).value());
    running[running.size() / 2].first_byte();
  };
  while (running.size() < 4 * route.endpoints.size()) pick();
  for ([[maybe_unused]] auto iteration : state) {
    pick();
    running.pop_front();
  }
}
BENCHMARK(pick_among)->Arg(8)->Arg(1000)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace drover::routing
