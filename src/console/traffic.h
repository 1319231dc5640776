#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "base/async.h"
#include "console/routers.h"

namespace drover::console {

// Turns routers' running totals into what happened between two readings.
class Ledger {
 public:
  // A router's first reading only sets where its counts start.
  void enter(routing::Figures figures, Instant when);

  // What was entered since the last call. Routers unheard since `oldest` are forgotten.
  routing::FiguresByModel close(Instant oldest);

 private:
  struct Account {
    routing::FiguresByModel totals;
    Instant heard;
  };

  std::map<std::string, Account> accounts_;
  routing::FiguresByModel change_;
};

// The latest samples, as JSON.
class History {
 public:
  static constexpr std::size_t most_samples = 300;
  static constexpr std::size_t most_bytes = 8U << 20U;

  void add(WallTime end, Duration length, const routing::FiguresByModel& change);
  std::string after(std::int64_t time_ms) const;

 private:
  struct Sample {
    std::int64_t time_ms;
    std::string json;
  };

  std::deque<Sample> samples_;
  std::size_t bytes_ = 0;
};

// Reads every router once a second, but only while somebody asks. Then it forgets it all.
class TrafficWatch {
 public:
  // Browsers let a hidden tab's timer fire once a minute.
  static constexpr Duration attention = 90s;

  explicit TrafficWatch(const Routers& routers) : routers_(&routers) {}

  Task<std::string> page(std::int64_t after_ms);

 private:
  struct Watching;

  Task<> watch();
  Task<> read_all(Watching& watching) const;

  const Routers* routers_;
  Instant last_asked_;
  std::shared_ptr<Watching> watching_;
  Event read_;
  TaskGroup task_;
};

}  // namespace drover::console
