#include "picker/picker.h"

#include <cmath>
#include <limits>

#include "net/worker_threads.h"
#include "picker/health.h"
#include "picker/report.h"
#include "picker/worker.h"

namespace drover::picker {
namespace {

void add_series(const RequestSeries& series, routing::ModelFigures& to) {
  const auto whole = [](const Tally& tally) { return std::llround(tally.value()); };
  to.requests += whole(series.requests) + whole(series.failed_picks);
  for (const Tally& errors : series.errors) to.failed += whole(errors);
  to.prompt_tokens += whole(series.estimated_prompt_tokens);
  to.cached_tokens += whole(series.estimated_cached_tokens);
  for (const Histogram* times : {&series.first_token_streamed, &series.first_token_whole}) {
    for (std::size_t i = 0; i < times->bounds().size(); ++i)
      to.add_first_tokens(times->bounds()[i], whole(times->counts()[i]));
    to.add_first_tokens(std::numeric_limits<double>::infinity(), whole(times->counts().back()));
  }
}

}  // namespace

struct Picker::State {
  State(net::Listener grpc, Options options, routing::Balancer& balancer)
      : shared{std::move(options), &balancer},
        threads("picker", shared.options.threads, std::move(grpc), shared) {}

  Shared shared;
  std::shared_ptr<const routing::RouteTable> table = std::make_shared<const routing::RouteTable>();
  bool table_was_complete = false;
  bool leading = true;
  bool draining = false;
  net::WorkerThreads<Worker> threads;
  std::optional<net::GrpcServer> health;
};

Picker::Picker(net::Listener grpc, Options options, routing::Balancer& balancer, Metrics& metrics) {
  balancer.time_picks();
  state_ = std::make_unique<State>(std::move(grpc), std::move(options), balancer);
  metrics.add_reader(
      [this](Metrics::Families& families) { report(state_->shared, *state_->table, families); });
}

Picker::~Picker() = default;

void Picker::serve_health(net::Listener listener) {
  state_->health.emplace(
      [this](const net::GrpcHead& head, net::GrpcCall& call) {
        return health_handler(head.get(":path"), call, ready().has_value());
      },
      net::GrpcServerOptions{.limits = {.max_receive = 4096, .max_streams = 100}});
  state_->health->listen(std::move(listener));
}

void Picker::set_table(const std::shared_ptr<const routing::RouteTable>& table) {
  state_->table = table;
  state_->table_was_complete |= table->complete;
  state_->shared.stats.forget_endpoints_outside(*table);
  state_->threads.on_every_worker([table](Worker& worker) { worker.replace(table); });
}

void Picker::set_leading(bool leading) { state_->leading = leading; }

Result<> Picker::ready() const {
  const std::string& pool = state_->shared.options.pool;
  if (state_->draining) return fail("the picker is draining");
  if (!state_->table_was_complete) return fail("the picker has not yet found its endpoints");
  if (!pool.empty() && !state_->table->pools.contains(pool))
    return fail("the pool {} does not exist", pool);
  if (!state_->leading) return fail("another replica of the picker is the leader");
  return {};
}

void Picker::add_figures(routing::FiguresByModel& to) const {
  const std::string& only_pool = state_->shared.options.pool;
  for (const RequestSeries* series : state_->shared.stats.all_series()) {
    const std::string_view pool = only_pool.empty() ? series->labels.pool : only_pool;
    const std::string_view model = series->labels.target_model;
    add_series(
        *series,
        to[model.empty() ? "" : routing::full_name_of(pool.substr(0, pool.find('/')), model)]);
  }
}

Task<> Picker::drain(Duration delay) {
  state_->draining = true;
  co_await sleep_for(delay);
  state_->threads.on_every_worker(&Worker::announce_shutdown);
  co_await state_->threads.drain();
}

}  // namespace drover::picker
