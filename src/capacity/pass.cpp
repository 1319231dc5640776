#include "capacity/pass.h"

#include <ranges>

#include "api/node_labels.h"
#include "base/text.h"

namespace drover::capacity::managed {
namespace {

void tell_shut_out_daemons(Pass& pass, const Order& order) {
  for (const DaemonSet* set : order.source->shy_daemons) {
    pass.tell(kube::ref(*set),
              normal("ReservedTaintNotTolerated",
                     fmt::format("it does not tolerate {}, so on Drover's nodes of the pool {} "
                                 "that taint is only PreferNoSchedule",
                                 keys::reserved, order.source->pool.name)));
  }
}

void remove_doomed(Pass& pass) {
  ByName<std::string> remaining;
  for (const Host& host : pass.hosts) {
    // A pod that was bound while the deletion was held up saves it.
    if (host.claim == nullptr || host.claim->metadata.deletion_timestamp || !host.pods.empty())
      continue;
    const auto doomed = pass.memory.doomed.find(host.claim->metadata.uid);
    if (doomed == pass.memory.doomed.end()) continue;
    pass.out.writes.push_back({Write::Verb::remove, kube::ref(*host.claim), {}, doomed->second});
    remaining.insert(*doomed);
  }
  pass.memory.doomed = std::move(remaining);
}

// Only so many writes are sent, and those that keep failing must not crowd the others out.
void order_writes(Pass& pass) {
  ByName<Rejections> remaining;
  for (const auto& pod : pass.world.pods)
    remaining.insert(pass.memory.rejections.extract(pod->metadata.uid));
  pass.memory.rejections = std::move(remaining);
  std::erase_if(pass.out.writes,
                [&](const Write& write) { return pass.unwritable(write.target.uid) != nullptr; });
  std::ranges::stable_sort(pass.out.writes, {}, [&](const Write& write) {
    return std::pair(write.target.resource == Pod::resource,
                     pass.memory.rejections.contains(write.target.uid));
  });
}

void take_tally(Pass& pass) {
  Tally& tally = pass.out.tally;
  for (const Source& source : pass.sources)
    tally.pools.try_emplace(kube::label_value_for(source.pool.name));
  for (const Host& host : pass.hosts) {
    if (host.claim == nullptr || host.claim->metadata.uid.empty()) continue;
    ++tally.pools[host.pool].claims;
    tally.pools[host.pool].price += host.purchase.price.value_or(0);
  }
  for (const Shortage& shortage : pass.memory.ledger.shortages | std::views::values) {
    if (!pass.is_past(shortage.until.time)) ++tally.shortages;
  }
}

}  // namespace

kube::Notice normal(std::string reason, std::string note) {
  return {kube::Notice::Type::normal, std::move(reason), "Provision", std::move(note)};
}

kube::Notice warning(std::string reason, std::string note) {
  return {kube::Notice::Type::warning, std::move(reason), "Provision", std::move(note)};
}

Pass::Pass(const Settings& its_settings, const World& its_world, Memory remembered)
    : settings(its_settings), world(its_world) {
  out.next_pass = world.now + 1min;
  memory = std::move(remembered);
  before.promises.swap(memory.promises);
  before.spells.swap(memory.spells);
  before.told.swap(memory.told);
}

bool Pass::is_past(WallTime time) {
  if (time > world.now) wake_by(time);
  return time <= world.now;
}

WallTime Pass::unchanged_since(const std::string& uid, std::size_t state) {
  const auto known = before.spells.find(uid);
  const bool same = known != before.spells.end() && known->second.state == state;
  return (memory.spells[uid] = same ? known->second : Spell{state, world.now}).since;
}

void Pass::tell(const kube::Ref& about, kube::Notice notice) {
  const std::pair told(about.uid, notice);
  if (memory.told.insert(told).second && !before.told.contains(told))
    out.reports.push_back({about, std::move(notice)});
}

Write* Pass::annotate(const kube::Ref& target, const kube::ObjectMeta& metadata,
                      const kube::Labels& wanted) {
  boost::json::object changes;
  for (const auto& [key, value] : wanted) {
    if (kube::value_of(metadata.annotations, key) != value)
      changes[key] = value.empty() ? boost::json::value() : boost::json::value(value);
  }
  if (changes.empty()) return nullptr;
  boost::json::object patch;
  patch["metadata"].emplace_object()["annotations"] = std::move(changes);
  return &out.writes.emplace_back(Write::Verb::patch, target, boost::json::value(std::move(patch)));
}

void Pass::avoid(const std::string& key, const std::string& why) {
  if (memory.ledger.in_force(key, world.now) == nullptr)
    memory.ledger.add_shortage({&key, 1}, {.why = why, .began = world.now}, world.now,
                               backoff_of(settings));
}

const Rejections* Pass::unwritable(const std::string& uid) {
  const auto found = memory.rejections.find(uid);
  if (found == memory.rejections.end()) return nullptr;
  const Rejections& rejections = found->second;
  const Duration so_far = rejections.last - rejections.first;
  const Duration pause =
      std::min(std::max(so_far, settings.shortage_backoff), settings.max_shortage_backoff);
  return so_far >= settings.binding_deadline && !is_past(rejections.last + pause) ? &rejections
                                                                                  : nullptr;
}

void Pass::doom(Host& host, const std::string& why) {
  host.leaving = host.view.closed = true;
  memory.doomed.emplace(host.claim->metadata.uid, why);
  memory.unregistered.erase(host.claim->metadata.uid);
}

const api::NodePool* Pass::pool_named(std::string_view label) const {
  const auto found = std::ranges::find(world.pools, label, [](const auto& pool) {
    return kube::label_value_for(pool->metadata.name);
  });
  return found == world.pools.end() ? nullptr : found->get();
}

workload::Checked<workload::Flavors> Pass::flavors_of(const Pod& pod) const {
  const std::string_view name = pod.label(marks::model);
  if (name.empty()) return workload::Flavors(1);
  const auto model = std::ranges::find(
      world.models, name, [](const auto& each) -> std::string_view { return each->metadata.name; });
  auto flavors =
      workload::flavors_for_pod(pod.metadata, model == world.models.end() ? nullptr : model->get());
  if (flavors && flavors->empty()) flavors->emplace_back();
  return flavors;
}

Shape Pass::tolerant(PodShape shape) {
  if (untolerated(shape, std::array{reserved_taint()}) != nullptr)
    shape.tolerations.push_back(reserved_toleration());
  std::size_t hash = 0;
  for (const auto& [key, value] : shape.labels) hash = hash * 31 + StringHash()(value);
  for (const auto& [name, amount] : shape.requests)
    hash = hash * 31 + static_cast<std::size_t>(amount.millis());
  for (auto [known, end] = shapes.equal_range(hash); known != end; ++known) {
    if (*known->second == shape) return known->second;
  }
  return shapes.emplace(hash, std::make_shared<const PodShape>(std::move(shape)))->second;
}

// Karpenter's own rule: a machine that is going no longer counts.
api::ResourceList Pass::capacity_in_use(const Source& source) const {
  api::ResourceList used;
  const auto charge = [&](const api::ResourceList& launched, const api::ResourceList& planned) {
    api::add_amounts(used, launched.empty() ? planned : launched);
    api::add_amounts(used, {{"nodes", Quantity(1)}});
  };
  const std::string label = kube::label_value_for(source.pool.name);
  for (const Host& host : hosts) {
    if (host.claim != nullptr && !host.leaving && host.pool == label)
      charge(host.claim->status.capacity, host.purchase.capacity);
  }
  for (const auto& claim : world.claims) {
    if (!claim->metadata.deletion_timestamp &&
        kube::value_of(claim->metadata.labels, api::node_label::pool) == label)
      charge(claim->status.capacity, claim->spec.resources.requests);
  }
  return used;
}

Problem Pass::problem() const {
  Problem problem{.catalog = memory.ledger.amend(world.catalog, world.now)};
  for (const Source& source : sources)
    problem.pools.emplace_back(source.pool).used = capacity_in_use(source);
  for (const auto& set : world.daemon_sets) {
    // One that fits no machine takes no room, and must not stop all buying.
    const auto holds = [&](const InstanceType& type) {
      return fits_alone(set->shape, type.allocatable);
    };
    if (!world.catalog || std::ranges::any_of(*world.catalog, holds))
      problem.daemons.push_back(set->shape);
  }
  for (const Host& host : hosts) problem.nodes.push_back(host.view);
  for (const auto& each : world.namespaces)
    problem.namespaces[each->metadata.name] = each->metadata.labels;
  return problem;
}

Host& Pass::buy(Order order, std::string_view seed, const kube::Labels& annotations) {
  order.purchase.time = {world.now};
  if (!world.catalog) order.purchase.price.reset();
  const std::string name = claim_name(order.source->pool.name, seed, [&](const std::string& each) {
    return by_claim.contains(each);
  });
  api::NodeClaim& claim = bought.emplace_back(claim_of(order, name));
  claim.metadata.annotations.add(annotations);
  tell_shut_out_daemons(*this, order);
  Host& host = hosts.emplace_back(
      Host{.id = "claim/" + name,
           .claim = &claim,
           .purchase = order.purchase,
           .pool = claim.metadata.labels.find(keys::pool)->second,
           .view = {.name = name, .labels = order.purchase.labels, .closed = true}});
  by_claim[name] = &host;
  return host;
}

void Pass::seat(Member& member, Host& host) {
  member.host = &host;
  host.view.residents.push_back(member.shape);
  host.expected.push_back(member.pod);
}

std::size_t Pass::launching() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      hosts, [](const Host& host) { return !host.leaving && !host.has_reached("Launched"); }));
}

void note_outcome(Memory& memory, const Write& write, const std::string& error, WallTime now) {
  if (write.target.resource != Pod::resource) return;
  if (error.empty()) {
    memory.rejections.erase(write.target.uid);
    return;
  }
  Rejections& rejections = memory.rejections.try_emplace(write.target.uid, now).first->second;
  rejections.last = now;
  rejections.why = error;
}

Decision decide(const Settings& settings, const World& world, Memory memory) {
  Pass pass(settings, world, std::move(memory));
  pass.memory.ledger.forget_old(world.now, settings.max_shortage_backoff + settings.move_deadline);
  survey_hosts(pass);
  gather_requests(pass);
  keep_promises(pass);
  provision(pass);
  settle_requests(pass);
  disrupt(pass);
  write_claims(pass);
  remove_doomed(pass);
  order_writes(pass);
  take_tally(pass);
  return std::move(pass.out);
}

}  // namespace drover::capacity::managed
