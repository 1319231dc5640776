#include "picker/worker.h"

#include "picker/health.h"
#include "picker/pool_choice.h"
#include "picker/session.h"

namespace drover::picker {

Worker::Worker(Shared& shared)
    : shared_(&shared),
      server_(std::bind_front(&Worker::handler_for, this),
              {.limits = {.max_receive = options().max_receive_message,
                          .max_send = options().max_send_message,
                          .patience = options().request_timeout,
                          .budget = options().budget.get()},
               .tls = options().tls}) {
  if (options().kv) tokenizer_.emplace(*options().kv, *shared.balancer);
}

std::unique_ptr<net::GrpcHandler> Worker::handler_for(const net::GrpcHead& head,
                                                      net::GrpcCall& call) {
  const std::string_view path = head.get(":path");
  if (path != "/envoy.service.ext_proc.v3.ExternalProcessor/Process") {
    // Here, as in llm-d, health says only that the port answers.
    return options().health_checking ? health_handler(path, call, true) : nullptr;
  }
  auto pool = options().pool.empty()
                  ? choose_pool(*table_, head.get(pool_header), head.get(":authority"))
                  : options().pool;
  return std::make_unique<Session>(*this, call, std::move(pool));
}

const routing::PoolRoutes* Worker::find_pool(std::string_view key) const {
  const auto found = table_->pools.find(key);
  return found == table_->pools.end() ? nullptr : &found->second;
}

void Worker::replace(std::shared_ptr<const routing::RouteTable> table) {
  table_ = std::move(table);
  replaced.notify_all();
}

void Worker::announce_shutdown() {
  for (Watcher& watcher : watchers_) watcher.on_shutdown();
}

}  // namespace drover::picker
