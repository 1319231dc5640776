#include "console/overview_cache.h"

#include <algorithm>

namespace drover::console {
namespace {

constexpr Duration reading_timeout = 60s;
constexpr Duration least_keep = 1500ms;
constexpr Duration most_keep = 60s;
// So that a console left open on a large cluster is reading for a tenth of the time.
constexpr int keep_per_reading_time = 9;

}  // namespace

Task<Result<std::string>> OverviewCache::get() {
  if (!current_) task_.spawn(read_and_keep(current_ = std::make_shared<Reading>()));
  const std::shared_ptr<Reading> reading = current_;
  while (!reading->json) co_await reading->done.wait();
  co_return *reading->json;
}

Task<> OverviewCache::read_and_keep(std::shared_ptr<Reading> reading) {
  const Instant began = now();
  auto json = co_await with_timeout(reading_timeout, reader_());
  const Duration keep =
      json ? std::clamp((now() - began) * keep_per_reading_time, least_keep, most_keep)
           : least_keep;
  reading->json = std::move(json);
  reading->done.notify_all();
  co_await sleep_for(keep);
  current_.reset();
}

}  // namespace drover::console
