#include "uninstall/plan.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "actuation/pods/marks.h"
#include "adapters/plan.h"
#include "api/adapter_record.h"
#include "api/dual_pods.h"
#include "api/lm_eval_job.h"
#include "api/node_labels.h"
#include "api/standby.h"
#include "capacity/kinds.h"
#include "evaluation/kueue/kinds.h"
#include "evaluation/marks.h"
#include "kube/json_text.h"
#include "workload/marks.h"

namespace drover::uninstall {
namespace {

namespace keys = capacity::managed::keys;
namespace marks = workload::marks;

constexpr std::string_view adapter_drain_prefix = "drover.dev/drain.lora-";
// On a Deployment that we have paused, so that a run which is cut short can be finished.
constexpr std::string_view paused_key = "drover.dev/paused-to-uninstall";
constexpr std::size_t most_names_in_a_note = 10;

// Upstream's controllers use the same ones.
constexpr std::array shared_finalizers{actuation::finalizer::provider,
                                       actuation::finalizer::requester, adapters::finalizer,
                                       api::eval_marks::finalizer, evaluation::kueue::finalizer};

std::string annotation_path(std::string_view key) {
  std::string path = "/metadata/annotations/";
  for (const char c : key) path += c == '/' ? "~1" : std::string(1, c);
  return path;
}

// Gathers one change to an item.
class Edit {
 public:
  explicit Edit(const Item& item) : item_(&item) {}

  Edit& drop(const std::vector<Item::Entry>& entries, std::string_view what) {
    for (const Item::Entry& entry : entries) {
      patch_.push_back({{"op", "test"}, {"path", entry.key_path}, {"value", entry.key}});
      remove(entry.path, fmt::format("{} {}", what, entry.key));
    }
    return *this;
  }

  Edit& drop_gates() { return drop(item_->gates, "scheduling gate"); }

  Edit& drop_finalizers() {
    std::vector<Item::Entry> entries;
    for (const auto& [index, name] : std::views::enumerate(item_->metadata.finalizers)) {
      const std::string path = fmt::format("/metadata/finalizers/{}", index);
      if (std::ranges::contains(shared_finalizers, name)) entries.push_back({path, path, name});
    }
    std::ranges::reverse(entries);
    return drop(entries, "finalizer");
  }

  Edit& drop_annotations(std::initializer_list<std::string_view> names,
                         std::string_view prefix = {}) {
    for (const std::string& key : item_->metadata.annotations | std::views::keys) {
      if (std::ranges::contains(names, key) || (!prefix.empty() && key.starts_with(prefix)))
        remove(annotation_path(key), "annotation " + key);
    }
    return *this;
  }

  bool is_empty() const { return patch_.empty(); }

  void add_to(Plan& todo, std::string_view remark = {}) {
    if (is_empty()) return;
    todo.changes.push_back({item_->ref(),
                            fmt::format("remove {}{}", fmt::join(removed_, ", "), remark),
                            std::move(patch_)});
  }

 private:
  void remove(const std::string& path, std::string what) {
    patch_.push_back({{"op", "remove"}, {"path", path}});
    if (!std::ranges::contains(removed_, what)) removed_.push_back(std::move(what));
  }

  const Item* item_;
  boost::json::array patch_;
  std::vector<std::string> removed_;
};

void add_deletion(Plan& todo, const Item& item, std::string_view what) {
  if (!item.metadata.deletion_timestamp)
    todo.changes.push_back({item.ref(), fmt::format("delete {}", what)});
}

template <class Predicate>
void add_note(Plan& todo, std::string_view text, std::initializer_list<const Items*> lists,
              Predicate concerns) {
  std::vector<std::string> names;
  for (const Items* items : lists) {
    for (const Item& item : *items) {
      if (concerns(item)) names.push_back(item.ref().key.text());
    }
  }
  if (names.empty()) return;
  if (const std::size_t count = names.size(); count > most_names_in_a_note) {
    names.resize(most_names_in_a_note);
    names.push_back(fmt::format("and {} more", count - most_names_in_a_note));
  }
  todo.notes.push_back(fmt::format("{}: {}", text, fmt::join(names, ", ")));
}

// A backup that was restored has lost the record of its writers, but has our marks.
bool was_served_by_us(const Item& item) {
  return item.touched || item.metadata.annotations.contains(api::serving_key) ||
         item.metadata.annotations.contains(evaluation::marks::record) ||
         item.metadata.labels.contains(evaluation::marks::watched) ||
         item.metadata.labels.contains(marks::service);
}

bool is_our_workload(const Item& item) { return item.metadata.labels.contains(marks::service); }

Change pause(const Item& deployment) {
  boost::json::array patch;
  if (deployment.metadata.annotations.empty())
    patch.push_back(
        {{"op", "add"}, {"path", "/metadata/annotations"}, {"value", boost::json::object()}});
  patch.push_back({{"op", "add"}, {"path", annotation_path(paused_key)}, {"value", "true"}});
  patch.push_back({{"op", "add"}, {"path", "/spec/paused"}, {"value", true}});
  return {deployment.ref(), "pause, so that its pods are not replaced", std::move(patch)};
}

Change resume(const Item& deployment) {
  boost::json::array patch;
  patch.push_back({{"op", "remove"}, {"path", annotation_path(paused_key)}});
  patch.push_back({{"op", "add"}, {"path", "/spec/paused"}, {"value", false}});
  return {deployment.ref(), "resume", std::move(patch)};
}

// A Deployment replaces no pod while its template equals a ReplicaSet's, so both change at once.
void ungate_workloads(Plan& todo, const Survey& seen) {
  auto ours = seen.deployments | std::views::filter(is_our_workload);
  const auto needs_pause = [](const Item& each) { return !each.gates.empty() && !each.paused; };
  for (const Item& each : ours | std::views::filter(needs_pause))
    todo.changes.push_back(pause(each));
  for (const Item& each : seen.replica_sets) Edit(each).drop_gates().add_to(todo);
  for (const Item& each : ours) Edit(each).drop_gates().add_to(todo);
  for (const Item& each : ours) {
    if (needs_pause(each) || each.metadata.annotations.contains(paused_key))
      todo.changes.push_back(resume(each));
  }
  for (const Item& each : seen.leader_worker_sets | std::views::filter(is_our_workload))
    Edit(each).drop_gates().add_to(todo, ", which replaces its pods");
}

std::string_view requester_uid(const Item& provider) {
  const auto requester = api::dual::requester_in(provider.metadata.annotations);
  return requester ? requester->uid : "";
}

void release_pods(Plan& todo, const Survey& seen) {
  std::set<std::string_view> staying;
  for (const Item& pod : seen.pods) {
    if (!pod.metadata.deletion_timestamp) staying.insert(pod.metadata.uid);
  }
  const auto is_paired = [&](const Item& pod) { return staying.contains(requester_uid(pod)); };
  // Before any requester is let go, since its GPUs then pass to another pod.
  for (const Item& pod : seen.pods) {
    const bool is_provider =
        pod.metadata.labels.contains(actuation::label::sleeping) || !requester_uid(pod).empty();
    if (is_provider && pod.made && !is_paired(pod))
      add_deletion(todo, pod, "this provider, which nothing would wake or stop");
  }
  for (const Item& pod : seen.pods) {
    Edit edit(pod);
    edit.drop_gates().drop_annotations({marks::move, marks::no_capacity}, adapter_drain_prefix);
    if (was_served_by_us(pod)) edit.drop_finalizers();
    edit.add_to(todo);
  }
  add_note(todo,
           "These providers go on serving. Delete each with its requester, or it keeps GPUs that "
           "Kubernetes takes for free",
           {&seen.pods}, [&](const Item& pod) {
             return pod.made && is_paired(pod) && !pod.metadata.deletion_timestamp;
           });
}

Machine machine_of(const Item& claim, const Survey& seen) {
  Machine machine{.claim = claim.metadata.name,
                  .node = claim.node,
                  .pool = std::string(claim.label(keys::pool)),
                  .instance_type = std::string(claim.label(api::node_label::instance_type)),
                  .released = claim.metadata.deletion_timestamp.has_value()};
  const auto purchase = kube::parse_json(claim.annotation(keys::purchase)).value_or(nullptr);
  if (const auto* price = kube::find_at(purchase, "/price"); price != nullptr && price->is_number())
    machine.price_per_hour = price->to_number<double>();
  for (const Item& pod : seen.pods) {
    const kube::OwnerReference* owner = kube::controller_of(pod.metadata);
    const bool is_daemon =
        owner != nullptr && (owner->kind == "DaemonSet" || owner->kind == "Node");
    if (!claim.node.empty() && pod.node == claim.node && !pod.has_ended && !is_daemon)
      ++machine.pods;
  }
  return machine;
}

void settle_machines(Plan& todo, const Survey& seen, bool release) {
  std::set<std::string_view> kept;
  for (const Item& claim : seen.claims) {
    Machine& machine = todo.machines.emplace_back(machine_of(claim, seen));
    if (release) {
      add_deletion(todo, claim, "this claim, which gives its machine back");
      machine.released = true;
    } else if (!machine.released) {
      kept.insert(claim.node);
      Edit(claim).drop_annotations({keys::emptying, keys::moving, keys::replaces}).add_to(todo);
    }
  }
  // Only pods that Drover has placed tolerate it.
  for (const Item& node : seen.nodes) {
    if (kept.contains(node.metadata.name)) Edit(node).drop(node.taints, "taint").add_to(todo);
  }
  if (kept.empty()) return;
  todo.notes.emplace_back(
      "Karpenter does not consolidate the machines that Drover bought, so they cost money until "
      "they expire. "
      "Run this again with --release-machines, or delete their NodeClaims");
}

void add_notes(Plan& todo, const Survey& seen) {
  add_note(todo, "These keep a finalizer, since Drover never served them",
           {&seen.adapters, &seen.evaluations, &seen.pods}, [](const Item& each) {
             return !was_served_by_us(each) && !Edit(each).drop_finalizers().is_empty();
           });
  add_note(todo,
           "These workloads of yours give their pods the gate drover.dev/capacity, which nothing "
           "will lift",
           {&seen.deployments, &seen.leader_worker_sets},
           [](const Item& each) { return !is_our_workload(each) && !each.gates.empty(); });
  add_note(todo, "Delete this MutatingAdmissionPolicy, which gives new pods that gate",
           {&seen.gate_policies}, [](const Item&) { return true; });
  add_note(todo,
           "These QualityGates are in mid-rollout. Their rewrites keep splitting traffic, and "
           "nothing will roll them back",
           {&seen.quality_gates}, [](const Item& gate) { return gate.is_shifting; });
  add_note(todo, "These models scale to zero, and no request will wake them", {&seen.pools},
           [](const Item& pool) { return !pool.annotation(api::standby::model_key).empty(); });
  add_note(
      todo,
      "These LMEvalJobs will get no results, and hold any quota of theirs until they are deleted",
      {&seen.evaluations}, [](const Item& job) {
        return was_served_by_us(job) && !job.has_ended && !job.metadata.deletion_timestamp;
      });
}

}  // namespace

Plan plan(const Survey& seen, bool release_machines) {
  Plan todo;
  ungate_workloads(todo, seen);
  release_pods(todo, seen);
  for (const Items* items : {&seen.workloads, &seen.evaluations, &seen.adapters}) {
    for (const Item& each : *items | std::views::filter(was_served_by_us))
      Edit(each).drop_finalizers().add_to(todo);
  }
  settle_machines(todo, seen, release_machines);
  for (const Item& each : seen.slices)
    add_deletion(todo, each, "the addresses of Drover's pickers");
  for (const Item& each : seen.services)
    add_deletion(todo, each, "this Service of Drover's pickers");
  for (const Item& each : seen.leases) add_deletion(todo, each, "this Lease");
  for (const Item& each : seen.ledgers) {
    if (each.touched) add_deletion(todo, each, "the record of shortages");
  }
  add_notes(todo, seen);
  return todo;
}

}  // namespace drover::uninstall
