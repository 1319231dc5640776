#include "routing/plugins/detectors.h"

namespace drover::routing::plugins {
namespace {

DetectorPlugin with_filter(Detector detector, const Settings& parameters) {
  const double limit = 1 + parameters.number("headroom", 0);
  return {detector, step_of([=](const Pick&, Candidates& candidates) {
            const auto has_room = [&](const Candidate& c) {
              return detector.of(c.state()) < limit;
            };
            if (detector.kind == Detector::Kind::utilization) {
              prefer(candidates, has_room);
            } else {
              std::erase_if(candidates, std::not_fn(has_room));
            }
          })};
}

}  // namespace

StringMap<DetectorPlugin> read_detectors(Catalog& catalog) {
  using enum Detector::Kind;
  StringMap<DetectorPlugin> detectors;
  for (const auto& [name, type, entry, parameters] : catalog.claim("utilization-detector")) {
    Detector read;
    read.queue_depth = parameters.number("queueDepthThreshold", read.queue_depth, at_least_one);
    read.cache_use = parameters.number("kvCacheUtilThreshold", read.cache_use, {0.001, 1});
    parameters.duration("metricsStalenessThreshold");  // Our own counts bridge any gap.
    detectors[name] = with_filter(read, parameters);
  }
  for (const auto& [name, type, entry, parameters] : catalog.claim("concurrency-detector")) {
    Detector read;
    read.kind = parameters.one_of<Detector::Kind>(
        "concurrencyMode", {{"requests", requests}, {"tokens", tokens}, {"hybrid", hybrid}});
    read.max_requests = parameters.number("maxConcurrency", read.max_requests, at_least_one);
    read.max_tokens = parameters.number("maxTokenConcurrency", read.max_tokens, at_least_one);
    Recipe{parameters, catalog}.needs_load();
    detectors[name] = with_filter(read, parameters);
  }
  return detectors;
}

}  // namespace drover::routing::plugins
