#include "models/status.h"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "api/standby.h"
#include "workload/marks.h"

namespace drover::models {
namespace {

constexpr std::size_t most_replicas_named = 20;

// Writes the conditions of one generation.
struct Reporter {
  void set(const char* type, bool holds, std::string reason, std::string message) {
    kube::set_condition(
        status.conditions,
        {type, holds ? "True" : "False", std::move(reason), std::move(message), generation}, now);
  }

  bool has(std::string_view type) const {
    return kube::find_condition(status.conditions, type) != nullptr;
  }

  void drop(std::string_view type) {
    std::erase_if(status.conditions,
                  [&](const kube::Condition& each) { return each.type == type; });
  }

  api::ServingStatus status;
  std::int64_t generation;
  WallTime now;
};

template <class Serving>
Reporter reporter_for(const Serving& object, WallTime now) {
  Reporter reporter{object.status, object.metadata.generation, now};
  reporter.status.selector = fmt::format("{}={}", workload::marks::serves, object.metadata.name);
  return reporter;
}

std::string flavor_names(const Lane& lane) {
  return fmt::to_string(
      fmt::join(lane.tier->flavors | std::views::transform(&api::Flavor::name), " or "));
}

const Replica* homeless_in(const Lane& lane) {
  if (!lane.tier || lane.count == 0 || lane.in_place) return nullptr;
  const auto found = std::ranges::find_if(lane.replicas, [&](const Replica& each) {
    const bool has_failed_here = lane.setback && lane.setback->count > 0;
    return each.placement == lane.placement &&
           (each.state == Replica::State::unplaceable || (!each.has_machines() && has_failed_here));
  });
  return found == lane.replicas.end() ? nullptr : &*found;
}

// It holds while a replica goes round tiers that have all failed it.
Problem lack_of_capacity(const std::vector<Lane>& lanes) {
  std::vector<std::string> causes;
  bool is_lacking = false;
  for (const Lane& lane : lanes) {
    if (!lane.tier) continue;
    const Replica* homeless = homeless_in(lane);
    const bool has_failed = lane.setback && lane.setback->count > 0;
    if (homeless == nullptr && !has_failed) return std::nullopt;
    // One that was just sent here has no pod yet.
    is_lacking |= homeless != nullptr || std::ssize(lane.replicas) < lane.count;
    const std::string& why = has_failed ? lane.setback->why : homeless->why;
    causes.push_back(lane.tier->flavors.empty() ? why
                                                : fmt::format("{}: {}", flavor_names(lane), why));
  }
  if (!is_lacking) return std::nullopt;
  if (std::ranges::any_of(
          lanes, [](const Lane& lane) { return lane.serving() > 0 && lane.is_updating(); }))
    causes.emplace_back(
        "old replicas go on serving, and scaling to 0 and back would free their room");
  return workload::Objection{"NoCapacity",
                             fmt::format("a replica fits no machine; {}", fmt::join(causes, "; "))};
}

Problem problem_in(const std::vector<Lane>& lanes) {
  for (const Lane& lane : lanes) {
    if (!lane.tier) continue;
    if (lane.workload && !lane.workload->refusal.empty() && lane.count > 0)
      return workload::Objection{"Refused", lane.workload->refusal};
    for (const Replica& replica : lane.replicas) {
      if (replica.trouble && lane.is_current(replica)) return replica.trouble;
    }
  }
  return lack_of_capacity(lanes);
}

// What is still to happen, or "".
std::string work_left(const std::vector<Lane>& lanes) {
  std::string left;
  for (const Lane& lane : lanes) {
    if (!lane.tier || std::ssize(lane.replicas) != lane.count)
      left = "replicas are being added or removed";
    if (lane.multi_host && std::ssize(lane.replicas) < lane.count)
      left = fmt::format(
          "replicas are being added; if none comes, see the Events of the StatefulSet {}",
          lane.name);
    for (const Replica& replica : lane.replicas) {
      const std::string& name = replica.pod.key.name;
      if (!replica.has_machines())
        return fmt::format("{} waits for a machine{}{}", name, replica.why.empty() ? "" : ": ",
                           replica.why);
      if (replica.state == Replica::State::starting) return name + " is starting";
      if (!lane.is_current(replica)) left = "replicas are being replaced";
    }
  }
  return left;
}

bool serves_as_before(const Lane& lane) {
  return std::ranges::any_of(lane.replicas, [&](const Replica& replica) {
    return replica.state == Replica::State::serving && !lane.is_current(replica);
  });
}

std::string why_passed_over(const Lane& lane, const std::string& flavor) {
  if (lane.setback) return fmt::format("{}: {}", flavor, lane.setback->why);
  return flavor + ": no node of it had room, or it was not listed, when the replica was placed";
}

std::string whereabouts(const std::vector<Lane>& lanes) {
  std::vector<std::string> places;
  for (const Lane& lane : lanes) {
    if (!lane.tier) continue;
    const std::string flavors = flavor_names(lane);
    if (std::ssize(lane.replicas) < lane.count)
      places.push_back("a new replica waits for " + flavors);
    for (const Replica& replica : lane.replicas) {
      const std::string& name = replica.pod.key.name;
      if (replica.has_machines()) {
        places.push_back(
            fmt::format("{} is on {}", name, replica.flavor.empty() ? flavors : replica.flavor));
      } else if (std::ssize(lane.replicas) <= lane.count) {
        places.push_back(fmt::format("{} waits for {}", name, flavors));
      }
    }
  }
  if (places.size() > most_replicas_named) {
    const std::size_t more = places.size() - most_replicas_named;
    places.resize(most_replicas_named);
    places.push_back(fmt::format("and {} more", more));
  }
  return places.empty() ? "no replica exists" : fmt::to_string(fmt::join(places, ", "));
}

void report_flavors(Reporter& reporter, const std::vector<Lane>& lanes) {
  std::vector<std::string> excuses;  // One for each flavor, best first.
  std::size_t worst = 0;
  for (const Lane& lane : lanes) {
    if (!lane.tier) continue;
    if (lane.count > 0) worst = excuses.size();
    for (const api::Flavor& flavor : lane.tier->flavors) {
      const auto is_on_it = [&](const Replica& each) {
        return each.has_machines() && each.flavor == flavor.name;
      };
      if (std::ranges::any_of(lane.replicas, is_on_it)) worst = excuses.size();
      excuses.push_back(why_passed_over(lane, flavor.name));
    }
  }
  if (excuses.empty()) {
    reporter.drop("BestFlavor");
    return;
  }
  std::string message = whereabouts(lanes);
  for (const std::string& excuse : excuses | std::views::take(worst)) message += "; " + excuse;
  reporter.set("BestFlavor", worst == 0, worst == 0 ? "BestFlavor" : "FellBack",
               std::move(message));
}

bool is_a_problem(const kube::Condition& condition) {
  return condition.status == "False" &&
         (condition.type == "Ready" ||
          (condition.type == "Progressing" && condition.reason != "Complete"));
}

}  // namespace

api::ServingStatus service_status(const api::InferenceService& service,
                                  const std::vector<Lane>& lanes, Problem problem, WallTime now) {
  Reporter reporter = reporter_for(service, now);
  std::int32_t serving = 0;
  reporter.status.replicas = 0;
  for (const Lane& lane : lanes) {
    serving += lane.serving();
    reporter.status.replicas += static_cast<std::int32_t>(lane.replicas.size());
  }
  const std::int32_t wanted = service.spec.replicas;
  const std::string tally =
      wanted == 0 && service.metadata.annotations.contains(api::standby::model_key)
          ? "it is at zero, and its next request wakes it"
          : fmt::format("{} of {} replicas serve", std::min(serving, wanted), wanted);
  if (serving >= wanted || reporter.has("Available"))
    reporter.set("Available", serving >= wanted,
                 serving >= wanted ? "ServiceReady" : "ServiceNotReady", tally);

  if (!problem) problem = problem_in(lanes);
  if (problem) {
    reporter.set("Progressing", false, problem->reason, problem->message);
  } else if (const std::string left = work_left(lanes); !left.empty()) {
    reporter.set("Progressing", true, "ServiceInProgress", left);
  } else {
    reporter.set("Progressing", false, "Complete", tally);
  }
  if (std::ranges::any_of(lanes, serves_as_before)) {
    reporter.set("Outdated", true, "Updating", "replicas of an earlier revision still serve");
  } else {
    reporter.drop("Outdated");
  }
  // With no tiers the spec is at fault, and what was last known stands.
  if (!lanes.empty() && lanes.front().tier) report_flavors(reporter, lanes);
  return reporter.status;
}

api::ServingStatus playground_status(const api::Playground& playground,
                                     const api::InferenceService* service, Problem problem,
                                     WallTime now) {
  Reporter reporter = reporter_for(playground, now);
  const api::ServingStatus theirs = service != nullptr ? service->status : api::ServingStatus();
  const kube::Condition* progress = kube::find_condition(theirs.conditions, "Progressing");
  // What a Service said of an earlier spec must not pass for news of this one.
  const bool is_fresh =
      progress != nullptr && progress->observed_generation == service->metadata.generation;
  reporter.status.replicas = theirs.replicas;
  if (is_fresh || service == nullptr) {
    const kube::Condition* available = kube::find_condition(theirs.conditions, "Available");
    const bool serves = available != nullptr && available->status == "True";
    if (available != nullptr || reporter.has("Available")) {
      reporter.set("Available", serves, serves ? "PlaygroundReady" : "PlaygroundNotReady",
                   available != nullptr ? available->message : "no replica serves");
    }
    if (const kube::Condition* best = kube::find_condition(theirs.conditions, "BestFlavor")) {
      reporter.set("BestFlavor", best->status == "True", best->reason, best->message);
    } else {
      reporter.drop("BestFlavor");
    }
  }

  if (!problem && is_fresh && progress->status == "False")
    problem = workload::Objection{progress->reason, progress->message};
  if (problem) {
    reporter.set("Progressing", false,
                 problem->reason == "ModelNotFound" ? "AbortProcessing" : problem->reason,
                 problem->message);
  } else {
    reporter.set("Progressing", true,
                 reporter.has("Available") ? "PlaygroundInProgress" : "Pending",
                 is_fresh ? progress->message : "its Service is being brought up to date");
  }
  return reporter.status;
}

std::vector<kube::Notice> notices_for(const kube::Conditions& before,
                                      const kube::Conditions& after) {
  std::vector<kube::Notice> notices;
  for (const kube::Condition& now : after) {
    const kube::Condition* was = kube::find_condition(before, now.type);
    const bool is_new = was == nullptr || was->reason != now.reason;
    if ((is_a_problem(now) && (is_new || was->message != now.message)) ||
        (now.reason == "FellBack" && is_new))
      notices.push_back({kube::Notice::Type::warning, now.reason, "Serve", now.message});
    if (now.type == "Available" && now.status == "True" && is_new)
      notices.push_back({kube::Notice::Type::normal, now.reason, "Serve", now.message});
  }
  return notices;
}

}  // namespace drover::models
