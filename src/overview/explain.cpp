#include "overview/explain.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "actuation/redaction.h"
#include "base/text.h"
#include "overview/names.h"
#include "overview/remedies.h"
#include "workload/marks.h"

namespace drover::overview {
namespace {

constexpr std::size_t most_named = 5;
constexpr std::size_t longest_cause = 8000;
constexpr int log_lines_fetched = 50;  // Blank ones are dropped, and 10 are kept.

bool is_reached_by_routers(std::string_view kind) {
  constexpr auto kinds = std::to_array<std::string_view>(
      {"playground", "model", "service", "adapter", "pool", "openmodel"});
  return std::ranges::contains(kinds, kind);
}

bool is_ok(State state) {
  return state != State::failing && state != State::starting && state != State::stopped;
}

std::string some_of(const std::set<std::string>& names) {
  const std::size_t more = names.size() - std::min(names.size(), most_named);
  return fmt::format("{}{}", fmt::join(names | std::views::take(most_named), ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

// The last link: all that it lacks may be a way in.
void follow_to_routers(const Index& index, Finding& found) {
  const auto home = std::ranges::find_if_not(found.chain, &std::string::empty, &Link::ns);
  if (!is_ok(found.state) || home == found.chain.end() || !index.lacks_router(home->ns)) return;
  found.message = fmt::format("{}, but no gateway or picker of Drover's runs",
                              found.serves() ? "its engine serves" : "a request would wake it");
  found.state = State::failing;
  found.reason = "NoRouter";
  found.log.reset();
  found.chain.push_back({"Router", "", "", "none holds a Lease"});
}

std::vector<std::string> notes_on(const Index& index, const Finding& found,
                                  const std::vector<const Subject*>& matches) {
  std::vector<std::string> notes;
  if (found.reason == "NoFreeGPU" || found.reason == "WaitingForTurn") {
    std::set<std::string> holders;
    for (const Pod& pod : index.objects->pods) {
      if (pod.gpus() == 0 || pod.has_ended() || pod.spec.node_name.empty()) continue;
      const std::string_view service = pod.label(workload::marks::service);
      holders.insert(fmt::format("{}/{} on {}", pod.metadata.ns,
                                 service.empty() ? pod.metadata.name : service,
                                 pod.spec.node_name));
    }
    if (!holders.empty()) notes.push_back(fmt::format("GPUs are held by {}.", some_of(holders)));
  }
  if (found.reason != "NoController" && index.lacks_controller("models") &&
      std::ranges::contains(found.chain, "Playground", &Link::kind))
    notes.emplace_back("No Drover runs the component models, so edits will have no effect.");
  const Subject& first = *matches.front();
  for (const Subject* other : matches | std::views::drop(1)) {
    const bool is_diverted =
        other->kind == "model" && other->trace().chain.front().kind == "InferenceModelRewrite";
    if (is_diverted) {
      notes.push_back(
          fmt::format("A rewrite diverts requests for this name: see {}.", other->text()));
    } else if (other->kind != first.kind &&
               (other->kind == "gate" || other->kind == "evaluation" || other->kind == "adapter")) {
      notes.push_back(fmt::format("There is also {}.", other->text()));
    }
  }
  return notes;
}

Error unknown_name(const Objects& objects, const Query& query,
                   const std::vector<Subject>& subjects) {
  std::string message = fmt::format("nothing is called {:?}{}{}", query.whole,
                                    objects.ns.empty() ? "" : " in the namespace ", objects.ns);
  if (const auto near = names_near(query, subjects); !near.empty())
    message += fmt::format("; did you mean {}?", fmt::join(near, ", or "));
  std::set<std::string> hidden;
  for (const Gap& gap : objects.gaps) {
    if (gap.reason == "Forbidden" || gap.reason == "Failed")
      hidden.insert(gap.resource.substr(0, gap.resource.find('.')));
  }
  for (const char* nameless : {"leases", "events", "deployments"}) hidden.erase(nameless);
  if (!hidden.empty()) message += fmt::format(" (could not list {})", some_of(hidden));
  return {std::move(message), Cause::not_found};
}

std::set<std::string> namespaces_of(const std::vector<const Subject*>& matches) {
  std::set<std::string> namespaces;
  for (const Subject* each : matches) {
    if (!each->ns.empty()) namespaces.insert(each->ns);
  }
  return namespaces;
}

// The namespaces that have it, as far as they can be read.
Task<std::set<std::string>> look_elsewhere(kube::Client* client, Query query) {
  const Reach everywhere{.depth = Reach::Depth::names};
  const Result<Objects> objects = co_await read_objects(client, everywhere);
  if (!objects) co_return std::set<std::string>();
  const Index index(*objects);
  co_return namespaces_of(matches_of(query, subjects_in(index)));
}

// Engines print their arguments, and this may be pasted into a ticket.
Task<> quote_log(kube::Client* client, kube::Transport* transport, LogSource source,
                 Explanation* to) {
  std::string log = co_await fetch_log(transport, source, log_lines_fetched);
  if (log.empty()) log = fmt::to_string(fmt::join(to->log, "\n"));
  actuation::Redactor redactor;
  if (const auto pod = co_await client->get(Pod::resource, source.pod)) redactor.learn_all(*pod);
  to->log = redactor.tail_of(log);
}

}  // namespace

Result<Diagnosis> diagnose(const Objects& objects, std::string_view name) {
  const Index index(objects);
  const Query query = Query::parse(name);
  const std::vector<Subject> subjects = subjects_in(index);
  const std::vector<const Subject*> matches = matches_of(query, subjects);
  if (matches.empty()) return Failure(unknown_name(objects, query, subjects));
  if (const auto namespaces = namespaces_of(matches); namespaces.size() > 1)
    return fail("{:?} is in the namespaces {}: choose one with -n", name, some_of(namespaces));

  const Subject& subject = *matches.front();
  Finding found = subject.trace();
  if (is_reached_by_routers(subject.kind)) follow_to_routers(index, found);
  Explanation told{{subject.ns, subject.name, found.state, found.reason,
                    std::string(truncate(found.message, longest_cause))}};
  told.kind = subject.kind;
  told.ok = is_ok(found.state);
  told.remedy = remedy_for(found);
  told.notes = notes_on(index, found, matches);
  for (const std::string_view line : split(found.last_words, '\n')) told.log.emplace_back(line);
  told.chain = std::move(found.chain);
  std::ranges::copy_if(objects.gaps, std::back_inserter(told.gaps),
                       [](const Gap& gap) { return gap.reason != "NotInstalled"; });
  return Diagnosis{std::move(told), std::move(found.log)};
}

Task<Result<Explanation>> explain(kube::Client* client, kube::Transport* transport, Reach reach,
                                  std::string name) {
  const Query query = Query::parse(name);
  if (!query.ns.empty()) reach.ns = query.ns;
  reach.depth = Reach::Depth::explanations;
  const Result<Objects> objects = co_await read_objects(client, reach);
  if (!objects) co_return Failure(objects.error());
  if (const Result<> sighted = objects->check_sight(); !sighted) co_return Failure(sighted.error());
  Result<Diagnosis> found = diagnose(*objects, name);
  if (!found && found.error().cause == Cause::not_found && !reach.ns.empty()) {
    const std::set<std::string> others = co_await look_elsewhere(client, query);
    if (!others.empty()) {
      co_return fail(Cause::not_found, "{:?} is not in the namespace {}, but in {}: give -n",
                     query.whole, reach.ns, some_of(others));
    }
  }
  if (!found) co_return Failure(found.error());
  if (found->log) co_await quote_log(client, transport, *found->log, &found->explanation);
  co_return std::move(found->explanation);
}

std::vector<std::pair<std::string, std::string>> names_from(const Objects& objects,
                                                            std::string_view prefix) {
  const Index index(objects);
  const bool has_kind = !Query::parse(prefix).kind.empty();
  std::map<std::string, std::string> names;
  for (const Subject& each : subjects_in(index)) {
    // There may be thousands of machines, and few ask about them.
    if (!has_kind && prefix.empty() && each.kind.starts_with("node")) continue;
    if (const std::string name = has_kind ? each.text() : each.name; name.starts_with(prefix))
      names.emplace(name, each.kind);
  }
  return {names.begin(), names.end()};
}

}  // namespace drover::overview

template const drover::kube::Codec& drover::kube::codec_of<drover::overview::Explanation>();
