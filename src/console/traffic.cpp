#include "console/traffic.h"

#include <ranges>

#include <boost/json.hpp>
#include <fmt/ranges.h>

#include "base/text.h"
#include "net/client.h"

namespace drover::console {
namespace {

constexpr Duration sample_interval = 1s;
constexpr Duration router_timeout = 2s;
constexpr Duration router_memory = 30s;
constexpr std::size_t most_routers = 256;
constexpr std::size_t largest_figures = 4U << 20U;

Task<Result<routing::Figures>> fetch_figures(std::optional<net::HostPort> status) {
  if (!status || !net::SocketAddress::from_numeric(*status))
    co_return fail("it offers no figures: it is an older Drover, or its metrics are protected");
  net::HttpClient client({.address = *status});
  const net::Request request{.target = std::string(routing::figures_path)};
  const auto page = co_await client.fetch(request, router_timeout, largest_figures);
  if (!page) co_return wrap(page.error(), status->text());
  if (page->head.status != 200) co_return fail("{} answered {}", status->text(), page->head.status);
  co_return routing::parse_figures(page->body);
}

Task<> read_router(std::optional<net::HostPort> status, Ledger& ledger,
                   boost::json::object& outcome) {
  auto figures = co_await fetch_figures(std::move(status));
  if (figures) {
    ledger.enter(std::move(*figures), now());
  } else {
    outcome["error"] = valid_utf8(figures.error().message);
  }
}

}  // namespace

void Ledger::enter(routing::Figures figures, Instant when) {
  const auto [entry, is_new] = accounts_.try_emplace(figures.router);
  Account& account = entry->second;
  account.heard = when;
  if (is_new) {
    account.totals = std::move(figures.models);
    return;
  }
  for (const auto& [name, totals] : figures.models) {
    routing::ModelFigures& known = account.totals[name];
    const routing::ModelFigures more = totals.since(known);
    if (more == routing::ModelFigures()) continue;
    // Not replaced: for a moment two Leases can name one router, whose answers may cross.
    known += more;
    change_[name] += more;
  }
  if (account.totals.size() > routing::Figures::most_models)
    account.totals = std::move(figures.models);
}

routing::FiguresByModel Ledger::close(Instant oldest) {
  std::erase_if(accounts_, [&](const auto& entry) { return entry.second.heard < oldest; });
  return std::exchange(change_, {});
}

void History::add(WallTime end, Duration length, const routing::FiguresByModel& change) {
  // Times tell samples apart, so they rise even if the clock is set back.
  const std::int64_t time_ms =
      std::max(end.time_since_epoch() / 1ms, samples_.empty() ? 0 : samples_.back().time_ms + 1);
  samples_.emplace_back(time_ms,
                        fmt::format(R"({{"time":{},"seconds":{:.3f},"models":{}}})", time_ms,
                                    to_seconds(length), routing::format_figures(change)));
  bytes_ += samples_.back().json.size();
  while (samples_.size() > most_samples || (bytes_ > most_bytes && samples_.size() > 1)) {
    bytes_ -= samples_.front().json.size();
    samples_.pop_front();
  }
}

std::string History::after(std::int64_t time_ms) const {
  const std::ranges::subrange newer(
      std::ranges::upper_bound(samples_, time_ms, {}, &Sample::time_ms), samples_.end());
  return fmt::format("[{}]", fmt::join(std::views::transform(newer, &Sample::json), ","));
}

struct TrafficWatch::Watching {
  Ledger ledger;
  History history;
  std::string routers;  // As JSON; empty until they have been read.
};

Task<std::string> TrafficWatch::page(std::int64_t after_ms) {
  last_asked_ = now();
  if (!watching_) {
    watching_ = std::make_shared<Watching>();
    task_.spawn(watch());
  }
  const std::shared_ptr<const Watching> watching = watching_;
  while (watching->routers.empty()) co_await read_.wait();
  co_return fmt::format(R"({{"bounds":[{}],"routers":{},"samples":{}}})",
                        fmt::join(routing::first_token_bounds, ","), watching->routers,
                        watching->history.after(after_ms));
}

Task<> TrafficWatch::watch() {
  Watching& watching = *watching_;
  Instant previous = now();
  co_await read_all(watching);
  read_.notify_all();
  while (true) {
    co_await sleep_until(previous + sample_interval);
    if (now() > last_asked_ + attention) break;
    const Instant began = now();
    co_await read_all(watching);
    watching.history.add(wall_now(), began - previous,
                         watching.ledger.close(began - router_memory));
    previous = began;
  }
  watching_.reset();
}

Task<> TrafficWatch::read_all(Watching& watching) const {
  std::deque<boost::json::object> outcomes;
  if (routers_->own_figures) {
    watching.ledger.enter(routers_->own_figures(), now());
    outcomes.push_back({{"name", "this process"}});
  }
  const auto others = routers_->others();
  if (!others) outcomes.push_back({{"name", "other routers"}, {"error", others.error().message}});
  TaskGroup readers;
  for (const auto& [name, contact] : others.value_or(Routers::Contacts())) {
    boost::json::object& outcome = outcomes.emplace_back(boost::json::object{{"name", name}});
    if (readers.size() < most_routers) {
      readers.spawn(read_router(contact.status, watching.ledger, outcome));
    } else {
      outcome["error"] = fmt::format("only {} routers are read", most_routers);
    }
  }
  co_await readers.join();
  watching.routers = boost::json::serialize(boost::json::array(outcomes.begin(), outcomes.end()));
}

}  // namespace drover::console
