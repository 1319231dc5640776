#include "gateway/gateway.h"

namespace drover::gateway {

Gateway::Gateway(net::Listener listener, Options options, routing::Balancer& balancer,
                 Metrics& metrics)
    : shared_(std::move(options), balancer, metrics.registry()),
      threads_("gateway", shared_.options.threads, std::move(listener), shared_) {
  if (shared_.options.certificate) tasks_.spawn(shared_.options.certificate->reload_every(1s));
  metrics.add_reader([this](Metrics::Families& families) {
    add_sample(families.emplace_back("drover_buffered_body_bytes", "Request bodies in memory.",
                                     prometheus::MetricType::Gauge),
               {}, static_cast<double>(shared_.budget->used()));
  });
}

Gateway::~Gateway() = default;

void Gateway::set_table(const std::shared_ptr<const routing::RouteTable>& table) {
  table_was_complete_ |= table->complete;
  threads_.on_every_worker([table](Worker& worker) { worker.replace(table); });
  update_readiness();
}

void Gateway::set_keys(const std::shared_ptr<const KeyRing>& keys) {
  keys_known_ = true;
  threads_.on_every_worker(
      [keys](Worker& worker) { worker.replace(Access{.known = true, .keys = keys}); });
  update_readiness();
}

Result<> Gateway::ready() const {
  if (draining_) return fail("the gateway is draining");
  if (!keys_known_) return fail("the gateway has not yet read its API keys");
  if (!table_was_complete_) return fail("the gateway has not yet found its endpoints");
  return {};
}

Task<> Gateway::drain(Duration delay) {
  draining_ = true;
  update_readiness();
  threads_.on_every_worker([](Worker& worker) { worker.server().stop_keeping_alive(); });
  co_await sleep_for(delay);
  co_await threads_.drain();
}

}  // namespace drover::gateway
