#include "capacity/metrics.h"

namespace drover::capacity::managed {
namespace {

prometheus::Family<prometheus::Counter>& counters(Metrics& all, const char* name,
                                                  const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(all.registry());
}

void read_tally(const Tally& tally, Metrics::Families& families) {
  const auto gauges = [&](const char* name, const char* help) -> prometheus::MetricFamily& {
    return families.emplace_back(name, help, prometheus::MetricType::Gauge);
  };
  const auto gauge = [&](const char* name, const char* help, std::size_t value) {
    add_sample(gauges(name, help), {}, static_cast<double>(value));
  };
  gauge("drover_capacity_waiting_pods", "Pods that wait for a machine.", tally.waiting);
  gauge("drover_capacity_unplaced_pods", "Pods for which no machine can be had.", tally.unplaced);
  gauge("drover_capacity_ignored_pods", "Pods whose model or flavor is unknown.", tally.ignored);
  gauge("drover_capacity_shortages", "Offerings and nodes that are being avoided.",
        tally.shortages);
  auto& claims = gauges("drover_capacity_claims", "Our NodeClaims.");
  for (const auto& [pool, its] : tally.pools)
    add_sample(claims, {{"pool", pool}}, static_cast<double>(its.claims));
  auto& prices = gauges("drover_capacity_price_per_hour", "What they cost when they were bought.");
  for (const auto& [pool, its] : tally.pools) add_sample(prices, {{"pool", pool}}, its.price);
}

}  // namespace

CapacityMetrics::CapacityMetrics(Metrics& all)
    : created(counters(all, "drover_capacity_claims_created_total", "NodeClaims created.")),
      deleted(counters(all, "drover_capacity_claims_deleted_total", "NodeClaims deleted.")),
      write_errors(
          counters(all, "drover_capacity_write_errors_total", "Writes that failed.").Add({})),
      catalog_errors(counters(all, "drover_capacity_catalog_errors_total",
                              "Versions of the catalogue that could not be read.")
                         .Add({})),
      catalog_invalid(prometheus::BuildGauge()
                          .Name("drover_capacity_catalog_invalid")
                          .Help("Whether the catalogue cannot be read, so an older one is in use.")
                          .Register(all.registry())
                          .Add({})),
      pass_seconds(prometheus::BuildHistogram()
                       .Name("drover_capacity_pass_seconds")
                       .Help("How long it took to decide what to do.")
                       .Register(all.registry())
                       .Add({}, prometheus::Histogram::BucketBoundaries{0.001, 0.005, 0.025, 0.1,
                                                                        0.5, 2.5})) {
  for (const char* reason : {"shortage", "unneeded", "empty"}) deleted.Add({{"reason", reason}});
  all.add_reader([shown = tally](Metrics::Families& families) { read_tally(*shown, families); });
}

void CapacityMetrics::count(const Write& done) {
  if (done.target.resource != api::NodeClaim::resource) return;
  if (done.verb == Write::Verb::create) created.Add({{"pool", done.label}}).Increment();
  if (done.verb == Write::Verb::remove) deleted.Add({{"reason", done.label}}).Increment();
}

}  // namespace drover::capacity::managed
