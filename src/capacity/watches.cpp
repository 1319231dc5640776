#include "capacity/watches.h"

namespace drover::capacity::managed {
namespace {

// A replica that does not lead takes no snapshots, and so would never forget a claim.
constexpr std::size_t max_shown = 10'000;

}  // namespace

template <class T>
kube::Informer<T>& Watches::followed(kube::Informer<T>& informer) {
  all_.push_back(&informer);
  subscriptions_.push_back(
      informer.cache().subscribe([this](const auto&, const auto&) { note_change(); }));
  return informer;
}

Watches::Watches(kube::Manager& manager, Duration batch)
    : pods(manager.optional_informer<Pod>()),
      claims(manager.optional_informer<api::NodeClaim>()),
      batch_(batch),
      all_{&pods, &claims},
      nodes_(followed(manager.optional_informer<api::Node>())),
      pools_(followed(manager.optional_informer<api::NodePool>())),
      models_(followed(manager.optional_informer<api::OpenModel>())),
      daemon_sets_(followed(manager.optional_informer<DaemonSet>())),
      pod_budgets_(followed(manager.optional_informer<PodBudget>())),
      namespaces_(followed(manager.optional_informer<api::Namespace>())) {
  subscriptions_.push_back(pods.on_change(
      [this](const auto& before, const auto& after) { note_pod(before.get(), after.get()); }));
  subscriptions_.push_back(claims.on_change([this](const auto&, const auto& after) {
    if (shown_claims_.size() >= max_shown) shown_claims_.clear();
    if (after) shown_claims_.insert(after->metadata.uid);
    note_change();
  }));
}

void Watches::note_change() {
  dirty_ = true;
  changed_.notify_all();
}

void Watches::note_pod(const Pod* before, const Pod* after) {
  if (before != nullptr && after != nullptr && alike(*before, *after)) return;
  if (after != nullptr && after->wants_machine() &&
      (before == nullptr || !before->wants_machine())) {
    batch_idle_ = now() + batch_;
    batch_full_ = std::min(batch_full_, now() + 3 * batch_);
  }
  note_change();
}

void Watches::set_catalog(std::shared_ptr<const Catalog> catalog) {
  catalog_ = std::move(catalog);
  note_change();
}

std::string Watches::blind_spot() const {
  for (const kube::Reflector* each : all_) {
    const std::string_view plural = each->resource().plural;
    if (each->forbidden()) return fmt::format("listing {} is forbidden", plural);
    if (!each->synced() || !each->problem().empty())
      return fmt::format("{} cannot be watched: {}", plural, each->problem());
  }
  return claims.absent() && pools_.size() > 0
             ? "there are NodePools, but NodeClaim is not installed"
             : "";
}

World Watches::snapshot() {
  dirty_ = false;
  batch_idle_ = batch_full_ = never;
  shown_claims_.clear();
  return {std::chrono::floor<std::chrono::microseconds>(wall_now()),
          catalog_,
          pods.list(),
          nodes_.list(),
          claims.list(),
          pools_.list(),
          models_.list(),
          daemon_sets_.list(),
          pod_budgets_.list(),
          namespaces_.list()};
}

Task<> Watches::until_due(Instant earliest, Instant latest) {
  while (true) {
    const Instant due = batch_full_ != never ? std::min(batch_idle_, batch_full_)
                        : dirty_             ? std::min(earliest, latest)
                                             : latest;
    if (now() >= due) co_return;
    co_await wait_until(changed_, due);
  }
}

}  // namespace drover::capacity::managed
