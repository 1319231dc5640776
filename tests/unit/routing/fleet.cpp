#include "tests/unit/routing/fleet.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <list>

#include "base/async.h"
#include "routing/balancer.h"

namespace drover::routing::fleet {
namespace {

Prompt text_of(const Arrival& arrival) {
  std::string text(arrival.blocks.size() * block_tokens * bytes_per_token, ' ');
  constexpr std::size_t word = sizeof(std::uint64_t);
  for (std::size_t at = 0; at < text.size(); at += word)
    std::memcpy(&text[at], &arrival.blocks[at / (block_tokens * bytes_per_token)], word);
  Prompt prompt;
  prompt.add_text(text, text.size());
  return prompt;
}

class Run {
 public:
  explicit Run(const Scene& scene) : scene_(&scene) {
    for (const sim::EngineOptions& options : scene.engines) engines_.emplace_back(options);
    for (std::size_t i = 0; i < scene.routers; ++i) {
      Router& router = routers_.emplace_back(scene.policy());
      for (std::size_t port = 0; port < engines_.size(); ++port) {
        const net::Origin origin{.address = {"engine", static_cast<std::uint16_t>(port)}};
        router.route.endpoints.push_back(std::make_shared<Endpoint>("", origin));
      }
    }
  }

  Task<Outcome> play(const std::vector<Arrival>& arrivals) {
    const Instant start = now();
    Instant next_scrape = start;
    for (auto next = arrivals.begin(); next != arrivals.end() || !open_.empty();) {
      Instant due = std::min(next_scrape, next == arrivals.end() ? never : start + next->at);
      for (const sim::Engine& engine : engines_) due = std::min(due, engine.next_event());
      co_await sleep_until(due);
      for (sim::Engine& engine : engines_) engine.advance(now());
      if (std::exchange(any_ended_, false))
        open_.remove_if([](const Open& request) { return request.sequence.ended(); });
      if (now() >= next_scrape) {
        scrape();
        next_scrape += scene_->scrape_period;
      }
      for (; next != arrivals.end() && start + next->at <= now(); ++next) send(*next);
    }
    co_return sum_up();
  }

 private:
  struct Router {
    explicit Router(std::unique_ptr<Policy> policy) : balancer({}, std::move(policy)) {}

    Balancer balancer;
    Route route;
  };
  struct Open {
    Assignment assignment;
    sim::Sequence sequence;
  };

  void send(const Arrival& arrival) {
    Router& router = routers_[random_() % routers_.size()];
    const Prompt prompt = text_of(arrival);
    const Query query{.prompt = &prompt, .streamed = scene_->streamed};
    Open& request = open_.emplace_back(router.balancer.pick(router.route, query).value());
    sim::Sequence& sequence = request.sequence;
    sequence.prompt_tokens = prompt.tokens();
    sequence.output_tokens = arrival.output_tokens;
    sequence.blocks.assign(arrival.blocks.begin(), arrival.blocks.end());
    sequence.on_progress = [this, &request, sent = now()] {
      any_ended_ |= request.sequence.ended();
      if (request.sequence.generated != 1) return;
      outcome_.first_token_seconds.push_back(to_seconds(now() - sent));
      if (scene_->streamed) request.assignment.first_byte();
    };
    engines_[request.assignment.endpoint()->origin().address.port].add(sequence, now());
  }

  void scrape() {
    for (std::size_t i = 0; i < engines_.size(); ++i) {
      const sim::Engine& engine = engines_[i];
      const engine::Load load{.waiting = static_cast<std::uint32_t>(engine.waiting()),
                              .running = static_cast<std::uint32_t>(engine.running()),
                              .cache_use = engine.kv_usage(),
                              .cache_tokens = scene_->engines[i].kv_blocks * block_tokens,
                              .finished = engine.totals().cut_at_length};
      for (Router& router : routers_) {
        Endpoint& endpoint = *router.route.endpoints[i];
        router.balancer.report(endpoint, load, endpoint.in_flight());
      }
    }
  }

  Outcome sum_up() {
    std::ranges::sort(outcome_.first_token_seconds);
    double all = 0;
    double computed = 0;
    for (const sim::Engine& engine : engines_) {
      const sim::EngineTotals& totals = engine.totals();
      all += static_cast<double>(totals.prompt_tokens);
      computed += outcome_.computed_share.emplace_back(totals.prompt_tokens - totals.cached_tokens);
    }
    for (double& share : outcome_.computed_share) share /= computed;
    outcome_.hit_rate = 1 - (computed / all);
    return outcome_;
  }

  const Scene* scene_;
  Random random_{1};  // NOLINT(cert-msc*, bugprone-random-generator-seed): runs must repeat.
  std::deque<sim::Engine> engines_;
  std::deque<Router> routers_;
  std::list<Open> open_;
  bool any_ended_ = false;
  Outcome outcome_;
};

}  // namespace

double Outcome::first_token_percentile(double share) const {
  const auto last = static_cast<double>(first_token_seconds.size() - 1);
  return first_token_seconds.at(static_cast<std::size_t>(share * last));
}

Outcome play(const std::vector<Arrival>& arrivals, const Scene& scene) {
  const Loop loop(Loop::Time::simulated);
  Run run(scene);
  return block_on(run.play(arrivals));
}

}  // namespace drover::routing::fleet
