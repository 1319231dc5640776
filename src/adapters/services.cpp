#include "adapters/services.h"

#include "adapters/pod_traits.h"

namespace drover::adapters {
namespace {

constexpr Duration passing_failure = 15s;
// No watch shows them go.
constexpr Duration recheck_unlabelled = 5s;

bool is_slice(const kube::Ref& target) { return target.resource == api::EndpointSlice::resource; }

}  // namespace

Services::Services(kube::Client& client, Caches caches,
                   std::function<void(const kube::Key&)> changed)
    : client_(&client),
      caches_(caches),
      changed_(std::move(changed)),
      services_seen_(caches.services.cache()),
      slices_seen_(caches.slices.cache()),
      controller_("adapter-services", caches.adapters.cache()) {
  const auto namesake = [this](const kube::AnyObject& child) {
    const kube::Key key = kube::key_of(*child.metadata);
    return caches_.adapters.get(key) ? std::vector{key} : std::vector<kube::Key>();
  };
  controller_.watch(caches.services.cache(), namesake);
  controller_.watch(caches.slices.cache(), namesake);
  controller_.set_reconciler([this](kube::Key key) { return reconcile(std::move(key)); });
}

ServiceSeen Services::observe(const api::ModelAdapter& adapter) const {
  const kube::Key key = kube::key_of(adapter);
  ServiceSeen seen{&adapter, caches_.services.get(key).get(), caches_.slices.get(key).get()};
  if (const auto read = unlabelled_.find(key); seen.slice == nullptr && read != unlabelled_.end())
    seen.slice = &read->second;
  for (const std::string& name : adapter.status.instances) {
    const auto pod = caches_.pods.get({key.ns, name});
    if (const auto traits = pod ? traits_of(*pod) : std::nullopt)
      seen.instances.push_back(traits->engine);
  }
  return seen;
}

std::optional<Trouble> Services::trouble_of(const api::ModelAdapter& adapter) const {
  const kube::Key key = kube::key_of(adapter);
  if (const auto known = troubles_.find(key); known != troubles_.end()) return known->second;
  // What the caches show needs no pass of ours, so a restart does not make the condition flicker.
  return plan_service({&adapter, caches_.services.get(key).get()}).trouble;
}

void Services::set_trouble(const kube::Key& key, std::optional<Trouble> trouble) {
  auto before = troubles_.extract(key);
  if (trouble) troubles_.emplace(key, *trouble);
  if (before ? trouble != before.mapped() : trouble.has_value()) changed_(key);
}

// The condition stays once it has appeared, so a moment's failure of the API server must not bring
// it.
bool Services::is_worth_telling(const kube::Key& key, const kube::ApiError& error) {
  if (error.already_exists() || error.conflict() || error.not_found()) return false;
  const bool may_pass = error.code == 0 || error.code == 429 || error.code >= 500;
  return !may_pass ||
         now() - failing_since_.try_emplace(key, now()).first->second >= passing_failure;
}

Task<kube::ApiResult<>> Services::perform(ChildWrite write) {
  const kube::Ref& target = write.target;
  kube::ApiResult<> done;
  const auto without_value = [](auto&&) {};
  if (write.verb == ChildWrite::Verb::create) {
    done =
        (co_await client_->create(target.resource, std::move(write.body))).transform(without_value);
  } else if (write.verb == ChildWrite::Verb::patch) {
    kube::Patch change{.body = std::move(write.body)};
    done = (co_await client_->patch(target, std::move(change))).transform(without_value);
  } else {
    done = co_await client_->remove(target);
  }
  kube::CatchUp& cache = is_slice(target) ? slices_seen_ : services_seen_;
  if (done) co_await cache.past(target.key, target.seen_version);
  co_return done;
}

Task<kube::ApiResult<kube::Next>> Services::reconcile(kube::Key key) {
  if (unlabelled_.erase(key) > 0) {
    auto slice = co_await client_->get<api::EndpointSlice>(key);
    if (slice) unlabelled_[key] = std::move(*slice);
  }
  const auto adapter = caches_.adapters.get(key);
  if (!adapter) {  // Owner references collect the children.
    troubles_.erase(key);
    failing_since_.erase(key);
    unlabelled_.erase(key);
    co_return kube::Next::on_change();
  }
  if (caches_.services.forbidden() || caches_.slices.forbidden()) {
    set_trouble(key,
                Trouble{"ServiceCreateError", "Drover may not list Services and their slices"});
    co_return kube::Next::after(30s);
  }
  ServicePlan todo = plan_service(observe(*adapter));
  if (caches_.slices.get(key)) unlabelled_.erase(key);
  for (ChildWrite& write : todo.writes) {
    const kube::Ref target = write.target;
    const auto done = co_await perform(std::move(write));
    if (done) continue;
    const kube::ApiError& error = done.error();
    if (error.already_exists() && is_slice(target)) {
      unlabelled_.try_emplace(key);
      co_return kube::Next::after(10ms);
    }
    if (is_worth_telling(key, error)) {
      set_trouble(key, Trouble{is_slice(target) ? "EndpointSliceCreateError" : "ServiceCreateError",
                               error.message});
    }
    co_return kube::ApiFailure(error);
  }
  failing_since_.erase(key);
  set_trouble(key, todo.trouble);
  co_return unlabelled_.contains(key) ? kube::Next::after(recheck_unlabelled)
                                      : kube::Next::on_change();
}

}  // namespace drover::adapters
