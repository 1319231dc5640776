#include "overview/names.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "api/standby.h"
#include "base/text.h"
#include "kube/json_text.h"

namespace drover::overview {
namespace {

constexpr std::size_t most_suggestions = 5;
constexpr std::size_t longest_compared = 253;

// Ours first, and then kubectl's.
constexpr auto kind_spellings = std::to_array<std::string_view>({
    "playground playgrounds pl",
    "model",
    "service services isvc",
    "adapter modeladapter modeladapters",
    "pool inferencepool inferencepools",
    "gate qualitygate qualitygates",
    "evaluation lmevaljob lmevaljobs",
    "openmodel openmodels om",
    "pod pods po",
    "node nodes no",
    "nodeclaim nodeclaims",
});

// Insertions, deletions, changes and swaps of neighbours.
std::size_t edits_between(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  std::vector<std::size_t> above;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({above[j] + (a[i] == b[j] ? 0 : 1), above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j])
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
    }
  }
  return row.back();
}

// A name that routers divert is followed as they follow it.
void add_served_names(const Index& index, std::vector<Subject>& to) {
  std::set<std::pair<std::string, std::string>> known;
  const auto add = [&](const std::string& ns, std::string_view name, auto trace) {
    if (!name.empty() && known.emplace(ns, name).second)
      to.push_back({"model", ns, std::string(name), std::move(trace)});
  };
  for (const api::InferenceModelRewrite& rewrite : index.objects->rewrites) {
    for (const api::RewriteRule& rule : rewrite.spec.rules) {
      for (const api::RewriteMatch& match : rule.matches) {
        add(rewrite.metadata.ns, match.model.value,
            [&] { return trace(index, rewrite, match.model.value); });
      }
    }
  }
  for (const api::Playground& each : index.objects->playgrounds) {
    add(each.metadata.ns, served_name_of(each), [&] {
      return trace_served(index, each.metadata.ns, served_name_of(each)).value_or(Finding());
    });
  }
  const auto add_pool = [&](const api::InferencePool* pool, std::string_view name) {
    if (pool != nullptr && index.adapters.one(pool->metadata.ns, name) == nullptr)
      add(pool->metadata.ns, name, [&index, pool] { return trace(index, *pool); });
  };
  for (const api::InferencePool& each : index.objects->pools)
    add_pool(&each, kube::value_of(each.metadata.annotations, api::standby::model_key));
  // The gateways' record is all that tells what a pool of the user's own serves.
  for (const kube::Lease& lease : index.objects->leases) {
    const auto holders =
        kube::parse_json(kube::value_of(lease.metadata.annotations, "drover.dev/bare-names"));
    if (!holders || !holders->is_object()) continue;
    for (const auto& [name, holder] : holders->get_object()) {
      if (const auto pool = cut(kube::string_at(holder, ""), "/"))
        add_pool(index.pools.one(pool->first, pool->second), name);
    }
  }
}

}  // namespace

Query Query::parse(std::string_view text) {
  Query query;
  if (const auto full = cut(text, "::")) {
    query.ns = full->first;
    text = full->second;
  }
  query.name = query.whole = text;
  const auto parts = cut(text, "/");
  if (!parts) return query;
  // kubectl writes "playground.inference.llmaz.io/chat".
  const std::string word = lower_case(parts->first.substr(0, parts->first.find('.')));
  for (const std::string_view line : kind_spellings) {
    if (const auto spellings = split(line, ' '); std::ranges::contains(spellings, word)) {
      query.kind = spellings.front();
      query.name = parts->second;
    }
  }
  return query;
}

std::vector<Subject> subjects_in(const Index& index) {
  const Objects& objects = *index.objects;
  std::vector<Subject> subjects;
  const auto add = [&](const char* kind, const auto& list) {
    for (const auto& each : list) {
      const kube::ObjectMeta& metadata = each.metadata;
      if (objects.ns.empty() || metadata.ns.empty() || metadata.ns == objects.ns)
        subjects.push_back({kind, metadata.ns, metadata.name, [&] { return trace(index, each); }});
    }
  };
  add("playground", objects.playgrounds);
  add("adapter", objects.adapters);
  add_served_names(index, subjects);
  add("service", objects.services);
  add("pool", objects.pools);
  add("gate", objects.gates);
  add("evaluation", objects.jobs);
  add("openmodel", objects.models);
  add("pod", objects.pods);
  add("node", objects.nodes);
  add("nodeclaim", objects.claims);
  return subjects;
}

std::vector<const Subject*> matches_of(const Query& query, const std::vector<Subject>& subjects) {
  std::vector<const Subject*> matches;
  for (const Subject& each : subjects) {
    if (each.name == query.whole || (each.kind == query.kind && each.name == query.name))
      matches.push_back(&each);
  }
  return matches;
}

std::vector<std::string> names_near(const Query& query, const std::vector<Subject>& subjects) {
  const std::string wanted = lower_case(query.name.substr(0, longest_compared));
  const std::size_t tolerated = 1 + (wanted.size() / 5);
  std::set<std::pair<std::size_t, std::string>> near;
  for (const Subject& each : subjects) {
    const std::string name = lower_case(each.name.substr(0, longest_compared));
    const std::size_t edits = edits_between(wanted, name);
    // Every pod has its owner's name in its own.
    const bool is_part =
        wanted.size() >= 3 && name.contains(wanted) && (each.kind != "pod" || query.kind == "pod");
    if (edits <= tolerated || is_part)
      near.emplace(edits, query.kind.empty() ? each.name : each.text());
  }
  std::vector<std::string> names;
  for (const auto& [edits, name] : near) {
    if (names.size() < most_suggestions) names.push_back(name);
  }
  return names;
}

}  // namespace drover::overview
