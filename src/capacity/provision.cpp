#include <ranges>

#include <fmt/ranges.h>

#include "api/node_labels.h"
#include "base/text.h"
#include "capacity/flavor_option.h"
#include "capacity/pass.h"

// Finds hosts for the pods that have none, and releases the replicas whose hosts are all ready.
namespace drover::capacity::managed {
namespace {

constexpr std::size_t max_reason = 2000;

std::string replica_key(const Request& request, std::string_view flavor) {
  return fmt::format("replica/{}/{}", request.members[0].pod->metadata.uid, flavor);
}

std::string on_flavor(const Request& request) {
  return request.flavor.empty() ? "" : " on the flavor " + request.flavor;
}

// Why the replica may not be given that flavor for now, or "".
std::string bar_to(const Pass& pass, const Request& request, const api::Flavor& flavor) {
  const Ledger& ledger = pass.memory.ledger;
  const Shortage* shortage = ledger.in_force(replica_key(request, flavor.name), pass.world.now);
  for (const Member& member : request.members) {
    if (const Shortage* its_owners = ledger.in_force(owner_key(*member.pod), pass.world.now))
      shortage = its_owners;
  }
  return shortage == nullptr ? "" : shortage->why;
}

std::vector<Option> options_for(const Pass& pass, const Request& request) {
  std::vector<Shape> shapes;
  for (const Member& member : request.members) {
    if (member.host == nullptr) shapes.push_back(member.shape);
  }
  const api::Flavor* settled =
      request.anchor == nullptr
          ? nullptr
          : flavor_on(*request.anchor, *request.members[0].pod, request.flavors);
  std::vector<Option> options;
  for (const api::Flavor& flavor : request.flavors) {
    if (settled != nullptr && settled != &flavor) continue;
    options.push_back(option_of(flavor, shapes));
    options.back().barred = bar_to(pass, request, flavor);
  }
  return options;
}

bool same_options(const std::vector<Option>& a, const std::vector<Option>& b) {
  const auto parts = [](const Option& each) {
    return std::tie(each.flavor, each.hosts, each.node_selector, each.instance_types, each.barred);
  };
  return std::ranges::equal(a, b, {}, parts, parts);
}

Problem problem_for(const Pass& pass, std::span<Request* const> requests) {
  Problem problem = pass.problem();
  std::map<const PodShape*, std::shared_ptr<const std::vector<Option>>> shared;
  for (const Request* request : requests) {
    std::vector<Option> options = options_for(pass, *request);
    auto& known = shared[options[0].hosts[0].get()];
    if (!known || !same_options(*known, options))
      known = std::make_shared<const std::vector<Option>>(std::move(options));
    Replica& replica = problem.replicas.emplace_back(Replica{.options = known});
    for (const Member& member : request->members) {
      if (member.host == nullptr) replica.pods.push_back(member.pod->name());
    }
  }
  return problem;
}

std::string refusals_of(const std::vector<Option>& options, const Outcome& outcome) {
  std::vector<std::string> parts;
  for (const auto& [option, why] : std::views::zip(options, outcome.refusals))
    parts.push_back(option.flavor.empty() ? why : fmt::format("{}: {}", option.flavor, why));
  return std::string(truncate(fmt::to_string(fmt::join(parts, "; ")), max_reason));
}

void refuse(Pass& pass, Request& request, const std::vector<Option>& options,
            const Outcome& outcome) {
  std::string why = refusals_of(options, outcome);
  if (std::ranges::any_of(request.members, &Member::host)) {
    // It cannot have the rest, so it keeps none, and does not begin on that flavor again at once.
    pass.avoid(replica_key(request, options[0].flavor), outcome.refusals.at(0));
    drop(pass, request);
    return;
  }
  for (const std::string& skipped : pass.skipped_pools) why += "; " + skipped;
  if (!pass.world.catalog) {
    for (const auto& [key, shortage] : pass.memory.ledger.shortages) {
      if (key.starts_with("probe/") && shortage.model == request.model() &&
          shortage.until.time > pass.world.now)
        why += "; " + shortage.why;
    }
  }
  request.no_capacity = truncate(why, max_reason);
  request.better = "";
}

// A pod learns its flavor, and why the better ones failed, in one write, from the pass that seats
// it. If that write did not land, later passes find the pod seated and must work out why again.
void recall_better_flavors(Pass& pass) {
  std::vector<Request*> untold;
  std::vector<Replica> replicas;
  for (Request& request : pass.requests) {
    if (request.dropped || request.better || !request.is_seated()) continue;
    const Member& first = request.members[0];
    const api::Flavor* given = flavor_on(*first.host, *first.pod, request.flavors);
    if (given == nullptr || std::ranges::all_of(request.members, [&](const Member& each) {
          return each.pod->annotation(keys::flavor) == given->name;
        }))
      continue;
    request.better = "";
    const auto shapes =
        request.members | std::views::transform(&Member::shape) | std::ranges::to<std::vector>();
    std::vector<Option> options;
    for (const api::Flavor& flavor : request.flavors) {
      if (&flavor == given) break;
      options.push_back(option_of(flavor, shapes));
      options.back().barred = bar_to(pass, request, flavor);
    }
    if (options.empty()) continue;
    untold.push_back(&request);
    Replica& replica = replicas.emplace_back(
        Replica{.options = std::make_shared<const std::vector<Option>>(std::move(options))});
    for (const Member& member : request.members) replica.pods.push_back(member.pod->name());
  }
  if (untold.empty()) return;
  Problem problem = pass.problem();
  problem.replicas = std::move(replicas);
  const Plan plan = solve(problem);
  for (const auto& [request, replica, outcome] :
       std::views::zip(untold, problem.replicas, plan.outcomes))
    request->better = refusals_of(*replica.options, outcome);
}

// The machines of one plan, each bought when the first of its replicas is accepted.
struct Basket {
  void accept(Request& request, const std::vector<Option>& options, const Outcome& outcome) {
    std::set<std::size_t> lacking;
    for (const Seat& seat : outcome.seats) {
      if (seat.is_new && !bought.contains(seat.index)) lacking.insert(seat.index);
    }
    request.no_capacity = "";
    // While any claim waits to be launched, Karpenter provisions nothing for anyone else.
    if (!lacking.empty() && launching > 0 &&
        launching + lacking.size() > pass.settings.max_launching)
      return;
    launching += lacking.size();
    request.flavor = options[*outcome.option].flavor;
    if (request.anchor == nullptr) request.better = refusals_of(options, outcome);
    auto seat = outcome.seats.begin();
    for (Member& member : request.members) {
      if (member.host != nullptr) continue;
      pass.seat(member, seat->is_new ? machine(seat->index, member) : pass.hosts[seat->index]);
      if (seat->is_new) announce_purchase(request, member);
      ++seat;
    }
  }

  Host& machine(std::size_t index, const Member& first) {
    Host*& host = bought[index];
    if (host != nullptr) return *host;
    const Machine& planned = plan.machines[index];
    Order order = order_of(pass.sources[planned.pool], *problem.catalog, planned);
    order.purchase.model = first.pod->label(marks::model);
    host = &pass.buy(std::move(order), first.pod->metadata.uid, {});
    return *host;
  }

  Pass& pass;
  const Problem& problem;
  const Plan& plan;
  std::size_t launching;
  std::map<std::size_t, Host*> bought;
};

// One write pins the pod and lifts its gate, so the scheduler never sees it half way.
boost::json::object spec_for_release(const Member& member) {
  const Pod& pod = *member.pod;
  const Host& host = *member.host;
  boost::json::object spec;
  if (member.shape->tolerations != pod.shape->tolerations && host.claim != nullptr)
    spec["tolerations"] = kube::encode(member.shape->tolerations);
  if (!pod.is_gated()) return spec;
  const std::string_view key = host.claim != nullptr ? keys::claim : api::node_label::hostname;
  spec["nodeSelector"].emplace_object()[key] = kube::value_of(host.node->metadata.labels, key);
  spec["schedulingGates"] = nullptr;
  return spec;
}

void write_pod(Pass& pass, const Request& request, const Member& member, bool release) {
  const Pod& pod = *member.pod;
  const kube::Ref ref = kube::ref(pod);
  kube::Labels wanted;
  if (request.no_capacity) wanted.emplace(marks::no_capacity, *request.no_capacity);
  if (request.better) wanted.emplace(keys::better_flavors, *request.better);
  if (!request.flavor.empty() || request.no_capacity) wanted.emplace(keys::flavor, request.flavor);
  if (release && pod.is_gated()) wanted.emplace(keys::node, member.host->node->metadata.name);

  Write* write = pass.annotate(ref, pod.metadata, wanted);
  if (write != nullptr && !request.better.value_or("").empty() &&
      *request.better != pod.annotation(keys::better_flavors))
    write->reports.push_back(
        {ref, warning("FellBack",
                      fmt::format("it gets the flavor {}; {}", request.flavor, *request.better))});
  if (!request.no_capacity.value_or("").empty())
    pass.tell(ref, warning("NoCapacity", *request.no_capacity));
  boost::json::object spec = release ? spec_for_release(member) : boost::json::object();
  if (spec.empty()) return;
  if (write == nullptr)
    write = &pass.out.writes.emplace_back(Write::Verb::patch, ref,
                                          boost::json::value(boost::json::object_kind));
  write->body.as_object()["spec"] = std::move(spec);
  write->reports.push_back(
      {ref, normal("Released", fmt::format("to the node {}{}", member.host->node->metadata.name,
                                           on_flavor(request)))});
}

// A pod with no gate is never released, and would hold its machine for as long as it is refused.
bool gives_up_ungated(Pass& pass, Request& request) {
  for (const Member& member : request.members) {
    const Pod& pod = *member.pod;
    if (pod.is_gated()) continue;
    const WallTime since = pass.unchanged_since(pod.metadata.uid, StringHash()(member.host->id));
    if (!pass.is_past(since + pass.settings.binding_deadline)) continue;
    const std::string why = fmt::format("the node {} is ready for it, but the scheduler refuses it",
                                        member.host->view.name);
    pass.tell(kube::ref(pod), warning("Stranded", why));
    pass.avoid(pod_key(pod), why);
    drop(pass, request);
    return true;
  }
  return false;
}

}  // namespace

void announce_purchase(const Request& request, const Member& member) {
  Host& host = *member.host;
  const Purchase& purchase = host.purchase;
  host.news.push_back(
      {kube::ref(*member.pod),
       normal(
           "Buying",
           fmt::format("the claim {} asks for {}{}{}", host.claim->metadata.name,
                       purchase.probe.empty() ? offering_key(purchase.labels) : "any fitting type",
                       purchase.price ? fmt::format(" at {} an hour", *purchase.price) : "",
                       on_flavor(request)))});
}

void provision(Pass& pass) {
  std::vector<Request*> open;
  for (Request& request : pass.requests) {
    if (!request.dropped && !request.is_seated()) open.push_back(&request);
  }
  // Each round but the last sets aside the requests that wait for a probe.
  while (!open.empty()) {
    const Problem problem = problem_for(pass, open);
    const Plan plan = solve(problem);
    std::vector<Request*> rest;
    for (const auto& [request, replica, outcome] :
         std::views::zip(open, problem.replicas, plan.outcomes)) {
      const std::span options(*replica.options);
      if (pass.world.catalog ||
          !awaits_probe(pass, problem, *request,
                        options.first(outcome.option.value_or(options.size()))))
        rest.push_back(request);
    }
    if (rest.size() < open.size()) {
      open = std::move(rest);
      continue;
    }
    Basket basket{pass, problem, plan, pass.launching()};
    for (const auto& [request, replica, outcome] :
         std::views::zip(open, problem.replicas, plan.outcomes)) {
      if (outcome.option) basket.accept(*request, *replica.options, outcome);
    }
    for (const auto& [request, replica, outcome] :
         std::views::zip(open, problem.replicas, plan.outcomes)) {
      if (!outcome.option) refuse(pass, *request, *replica.options, outcome);
    }
    return;
  }
}

void settle_requests(Pass& pass) {
  recall_better_flavors(pass);
  for (Request& request : pass.requests) {
    const bool refused = !request.no_capacity.value_or("").empty();
    (refused ? pass.out.tally.unplaced : pass.out.tally.waiting) += request.members.size();
    if (request.dropped) continue;
    const bool seated = request.is_seated();
    if (seated && !request.no_capacity) {
      const Member& first = request.members[0];
      const api::Flavor* flavor = flavor_on(*first.host, *first.pod, request.flavors);
      request.flavor = flavor == nullptr ? "" : flavor->name;
      request.no_capacity = "";
    }
    const bool ready = seated && std::ranges::all_of(request.members, [](const Member& each) {
                         return each.host->unreadiness(*each.shape).empty();
                       });
    if (ready && gives_up_ungated(pass, request)) continue;
    for (const Member& member : request.members) {
      if (member.host != nullptr) pass.memory.promises[member.pod->metadata.uid] = member.host->id;
      write_pod(pass, request, member, ready);
    }
  }
}

}  // namespace drover::capacity::managed
