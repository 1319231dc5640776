#include "local/provider/provider.h"

#include <map>

#include "base/log.h"
#include "capacity/planner/catalog.h"
#include "kube/controller.h"
#include "kube/events.h"
#include "kube/finalizer.h"
#include "kube/informer.h"
#include "local/provider/lifecycle.h"

namespace drover::provider {
namespace {

using kube::ApiFailure;
using kube::ApiResult;
using kube::Next;

constexpr Duration drain_period = 200ms;
constexpr Duration refused_eviction_pause = 1s;

template <class T>
ApiResult<Next> then_wait(const ApiResult<T>& written) {
  if (written || written.error().not_found()) return Next::on_change();
  return ApiFailure(written.error());
}

std::vector<kube::Key> claim_of(const kube::ObjectMeta& node) {
  const std::string_view name = kube::value_of(node.annotations, claim_annotation);
  if (name.empty()) return {};
  return {kube::Key{"", std::string(name)}};
}

class Provider {
 public:
  Provider(kube::Client& client, std::filesystem::path catalog)
      : client_(&client),
        catalog_file_(std::move(catalog)),
        events_(client, "drover.dev/simulated-provider", "node-agent"),
        claims_(client),
        classes_(client),
        nodes_(client),
        nodes_by_claim_(nodes_.add_index(
            "claim", [](const api::Node& node) { return claim_of(node.metadata); })),
        controller_("simulated-provider", claims_.cache()) {
    controller_.watch(nodes_.cache(), [](const auto& node) { return claim_of(*node.metadata); });
    controller_.set_reconciler([this](kube::Key key) { return reconcile(std::move(key)); });
  }

  Task<> run() {
    const auto on_class = classes_.on_change([this](auto&&...) { controller_.wake_all(); });
    TaskGroup duties;
    duties.spawn(events_.run());
    duties.spawn(claims_.run());
    duties.spawn(classes_.run());
    duties.spawn(nodes_.run());
    co_await claims_.wait_synced();
    co_await classes_.wait_synced();
    co_await nodes_.wait_synced();
    co_await controller_.run();
  }

 private:
  Task<ApiResult<Next>> reconcile(kube::Key key) {
    auto claim = claims_.get(key);
    if (claim && !claim->spec.node_class_ref.is_simulated()) claim = nullptr;
    std::shared_ptr<const api::Node> node;
    for (const auto& each : nodes_by_claim_.objects(key)) {
      // It has outlived its claim, as when someone removes the claim's finalizer.
      if (!claim || each->spec.provider_id != provider_id_of(*claim))
        co_return then_wait(co_await end_machine(*each));
      node = each;
    }
    if (!claim) {
      launched_.erase(key.name);
      co_return Next::on_change();
    }
    auto faults = co_await faults_for(*claim);
    if (!faults) co_return ApiFailure(faults.error());
    const Observed seen = observe(*claim, node.get(), std::move(*faults));
    const Step step = next_step(seen);
    co_return co_await std::visit([&](const auto& each) { return perform(seen, each); }, step);
  }

  // Not from the cache, so that a fault holds for every claim that is made after it.
  Task<ApiResult<std::vector<Fault>>> faults_for(const api::NodeClaim& claim) {
    if (claim.metadata.deletion_timestamp) co_return std::vector<Fault>();
    const kube::Key key{"", claim.spec.node_class_ref.name};
    auto found = co_await client_->get<NodeClass>(key);
    if (found) co_return std::move(found->spec.faults);
    if (found.error().not_found()) co_return std::vector<Fault>();
    co_return ApiFailure(found.error());
  }

  Observed observe(const api::NodeClaim& claim, const api::Node* node, std::vector<Fault> faults) {
    Observed seen{.claim = &claim, .node = node, .faults = std::move(faults), .time = wall_now()};
    const std::string& class_name = claim.spec.node_class_ref.name;
    if (!claim.status.provider_id.empty()) return seen;

    seen.catalog = current_catalog();
    for (const auto& other : claims_.list()) {
      const api::NodeClassRef& its_class = other->spec.node_class_ref;
      if (other->metadata.uid == claim.metadata.uid || !its_class.is_simulated() ||
          its_class.name != class_name)
        continue;
      const auto recent = launched_.find(other->metadata.name);
      if (other->metadata.annotations.contains(launch_annotation)) {
        seen.running.push_back(other->metadata.labels);
      } else if (recent != launched_.end()) {
        seen.running.push_back(recent->second);
      }
    }
    return seen;
  }

  // The last version of the file that could be read.
  const capacity::Catalog* current_catalog() {
    std::error_code unreadable;
    const auto changed = std::filesystem::last_write_time(catalog_file_, unreadable);
    if (!unreadable && std::exchange(catalog_changed_, changed) != changed) {
      if (auto read = capacity::read_catalog(catalog_file_)) {
        catalog_ = std::move(*read);
      } else {
        log::warn("cannot read the catalogue", {{"error", read.error().message}});
      }
    }
    return catalog_ ? &*catalog_ : nullptr;
  }

  Task<ApiResult<Next>> perform(const Observed& seen, const Wait& step) {
    co_return step.until ? Next::after(*step.until - seen.time) : Next::on_change();
  }

  Task<ApiResult<Next>> perform(const Observed& seen, const AddFinalizer& /*step*/) {
    co_return then_wait(co_await kube::add_finalizer(*client_, api::NodeClaim::resource,
                                                     seen.claim->metadata, std::string(finalizer)));
  }

  Task<ApiResult<Next>> perform(const Observed& seen, const Launch& step) {
    const kube::ObjectMeta& claim = seen.claim->metadata;
    launched_[claim.name] = step.labels;
    // With the version, a cache that lags cannot launch it a second time.
    const kube::ObjectMeta news{
        .resource_version = claim.resource_version,
        .labels = step.labels,
        .annotations = {{std::string(launch_annotation), format_timestamp(seen.time, 3)}}};
    const auto labelled = co_await merge(kube::ref(*seen.claim), news, {});
    if (!labelled) co_return then_wait(labelled);
    co_return then_wait(co_await client_->apply_status(kube::ref(*seen.claim), step.status));
  }

  Task<ApiResult<Next>> perform(const Observed& seen, const SetStatus& step) {
    // With the version, a cache that lags cannot take a condition back.
    kube::Patch change{.subresource = "status"};
    change.body = {{"metadata", {{"resourceVersion", seen.claim->metadata.resource_version}}},
                   {"status", kube::encode(step.status)}};
    co_return then_wait(co_await client_->patch(kube::ref(*seen.claim), std::move(change)));
  }

  Task<ApiResult<Next>> perform(const Observed& seen, const CreateNode& step) {
    const auto made = co_await client_->create(step.node);
    if (made || made.error().already_exists()) co_return Next::on_change();
    warn(seen, "RegistrationFailed", made.error().message);
    co_return ApiFailure(made.error());
  }

  Task<ApiResult<Next>> perform(const Observed& seen, const UpdateNode& step) {
    const kube::ObjectMeta& wanted = step.node.metadata;
    const kube::ObjectMeta news{.resource_version = wanted.resource_version,
                                .labels = wanted.labels,
                                .annotations = wanted.annotations,
                                .owner_references = wanted.owner_references,
                                .finalizers = wanted.finalizers};
    boost::json::object spec{{"taints", kube::encode(step.node.spec.taints)}};
    const auto updated = co_await merge(kube::ref(step.node), news, std::move(spec));
    if (!updated && updated.error().reason == "Invalid")
      warn(seen, "RegistrationFailed", updated.error().message);
    co_return then_wait(updated);
  }

  Task<ApiResult<Next>> perform(const Observed& seen, const DeleteClaim& step) {
    warn(seen, step.reason, step.why);
    co_await events_.flush();  // The Event is all that will say why.
    co_return then_wait(co_await client_->remove(kube::ref(*seen.claim)));
  }

  Task<ApiResult<Next>> perform(const Observed& seen, const Terminate& step) {
    if (seen.node == nullptr) {
      co_return then_wait(co_await kube::remove_finalizer(
          *client_, api::NodeClaim::resource, seen.claim->metadata, std::string(finalizer)));
    }
    const auto pods = co_await residents_of(*seen.node);
    if (!pods) co_return ApiFailure(pods.error());
    const auto evictions = next_evictions(*pods);
    if (!evictions || (step.deadline && seen.time >= *step.deadline))
      co_return then_wait(co_await end_machine(*seen.node));
    Duration pause = drain_period;
    for (const kube::Ref& pod : *evictions) {
      const auto evicted = co_await client_->evict(pod);
      if (evicted || evicted.error().not_found()) continue;
      warn(seen, "FailedDraining", fmt::format("{}: {}", pod.key.text(), evicted.error().message));
      pause = refused_eviction_pause;
    }
    co_return Next::after(pause);
  }

  // Whatever still runs on it dies with it.
  Task<ApiResult<>> end_machine(const api::Node& node) {
    const auto pods = co_await residents_of(node);
    if (!pods) co_return ApiFailure(pods.error());
    const kube::DeleteOptions at_once{.grace_seconds = 0};
    for (const Resident& pod : *pods) {
      auto removed = co_await client_->remove(kube::ref(pod), at_once);
      if (!removed && !removed.error().not_found()) co_return removed;
    }
    if (!node.metadata.deletion_timestamp) co_return co_await client_->remove(kube::ref(node));
    co_return co_await kube::remove_finalizer(*client_, api::Node::resource, node.metadata,
                                              std::string(finalizer));
  }

  // Asked for each time, so that a cluster which drains nothing pays for no second cache of pods.
  Task<ApiResult<std::vector<Resident>>> residents_of(const api::Node& node) {
    return client_->list<Resident>({.fields = "spec.nodeName=" + node.metadata.name});
  }

  Task<ApiResult<boost::json::value>> merge(kube::Ref target, const kube::ObjectMeta& metadata,
                                            boost::json::object spec) {
    return client_->patch(std::move(target), {.body = {{"metadata", kube::encode(metadata)},
                                                       {"spec", std::move(spec)}}});
  }

  void warn(const Observed& seen, std::string reason, std::string note) {
    events_.record(kube::ref(*seen.claim),
                   {kube::Notice::Type::warning, std::move(reason), "Provide", std::move(note)});
  }

  kube::Client* client_;
  std::filesystem::path catalog_file_;
  std::filesystem::file_time_type catalog_changed_;
  std::optional<capacity::Catalog> catalog_;
  kube::EventRecorder events_;
  kube::Informer<api::NodeClaim> claims_;
  kube::Informer<NodeClass> classes_;
  kube::Informer<api::Node> nodes_;
  kube::Index<api::Node> nodes_by_claim_;
  kube::Controller controller_;
  // By claim. A launch counts against a quota before the cache shows it.
  std::map<std::string, kube::Labels> launched_;
};

}  // namespace

Task<> run_provider(kube::Client& client, std::filesystem::path catalog) {
  Provider provider(client, std::move(catalog));
  co_await provider.run();
}

}  // namespace drover::provider
