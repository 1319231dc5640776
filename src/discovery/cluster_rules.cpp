#include "discovery/cluster_rules.h"

#include <algorithm>
#include <set>
#include <tuple>

#include <fmt/ranges.h>

#include "api/older_kinds.h"

namespace drover::discovery {
namespace {

constexpr std::size_t most_overruled_named = 5;

bool points_at(const api::PoolRef& pool, const kube::Resource& resource) {
  return pool.group == resource.group && pool.kind == resource.kind;
}

bool points_at_a_pool_kind(const api::PoolRef& pool) {
  return points_at(pool, api::InferencePool::resource) ||
         points_at(pool, api::Alpha2Pool::resource) ||
         points_at(pool, api::LlmServerPool::resource);
}

// Why the attachment reaches no pool or cannot be used by one, if so.
std::optional<Verdict> refusal_of(const Attachment& attachment, const Resolution& resolution) {
  const api::PoolRef& wanted = attachment.pool;
  if (!points_at_a_pool_kind(wanted)) {
    return Verdict{
        "UnknownPoolKind",
        fmt::format("spec.poolRef: the group {:?} has no pool kind {}", wanted.group, wanted.kind)};
  }
  const auto found = resolution.pools.find(wanted.name);
  if (found == resolution.pools.end()) {
    return Verdict{"PoolNotFound",
                   fmt::format("this namespace has no {} {:?}", wanted.kind, wanted.name)};
  }
  if (const kube::Ref& served = found->second.shape.ref; !points_at(wanted, served.resource)) {
    return Verdict{"WrongPoolGroup",
                   fmt::format("spec.poolRef names the group {}, but the pool served is {}",
                               wanted.group, title_of(served))};
  }
  if (!attachment.mistake.empty()) return Verdict{"Invalid", attachment.mistake};
  return std::nullopt;
}

// Builds one pool's rules from its attachments, which must come oldest first and outlive it.
class RuleBuilder {
 public:
  explicit RuleBuilder(routing::PoolRules& rules) : rules_(&rules) {}

  Verdict add(const Attachment& attachment) {
    if (!attachment.model.empty()) {
      const auto [holder, is_first] = model_holders_.try_emplace(attachment.model, &attachment.ref);
      if (!is_first) {
        return {"ModelNameInUse",
                fmt::format("{:?} belongs to {}", attachment.model, title_of(*holder->second))};
      }
      rules_->model_priorities[attachment.model] = attachment.priority.value_or(0);
    } else if (attachment.priority) {
      rules_->objectives[attachment.ref.key.name] = *attachment.priority;
    }

    bool has_effect = attachment.priority.has_value();
    std::vector<std::string> overruled;
    for (const routing::Rewrite& rule : attachment.rewrites)
      has_effect |= add_rewrite(rule, attachment.ref, overruled);
    const std::string in_force = fmt::format("in force in the pool {}", attachment.pool.name);
    if (overruled.empty()) return {"Accepted", in_force};
    if (!has_effect) return {"Shadowed", fmt::to_string(fmt::join(overruled, "; "))};
    return {"Accepted", fmt::format("{}, but {}", in_force, fmt::join(overruled, "; "))};
  }

 private:
  // Keeps the part of the rule that no earlier one has taken, and says whether there is any.
  bool add_rewrite(const routing::Rewrite& rule, const kube::Ref& owner,
                   std::vector<std::string>& overruled) {
    const auto take = [&](const std::string& model) {
      const auto [holder, is_first] = match_holders_.try_emplace(model, &owner);
      if (!is_first && overruled.size() < most_overruled_named) {
        overruled.push_back(
            fmt::format("an earlier rule of {} matches {}", title_of(*holder->second),
                        model.empty() ? "every model" : fmt::format("{:?}", model)));
      }
      return is_first;
    };
    routing::Rewrite kept{.name = rule.name, .targets = rule.targets, .watch = rule.watch};
    for (const std::string& model : rule.models) {
      if (take(model)) kept.models.push_back(model);
    }
    const bool is_used = rule.models.empty() ? take("") : !kept.models.empty();
    if (is_used) rules_->rewrites.push_back(std::move(kept));
    return is_used;
  }

  routing::PoolRules* rules_;
  std::map<std::string, const kube::Ref*> model_holders_;
  std::map<std::string, const kube::Ref*> match_holders_;  // "" is the catch-all.
};

void settle_pools(std::vector<PoolShape> pools, Resolution& into) {
  for (PoolShape& pool : pools) {
    const auto [entry, is_first] = into.pools.try_emplace(pool.ref.key.name);
    if (is_first) {
      entry->second.shape = std::move(pool);
    } else if (entry->second.shape.ref.uid != pool.ref.uid) {
      into.shadowed.push_back(std::move(pool));
    }
  }
}

// Gives a verdict to those that are refused whatever their age.
void screen(std::vector<Attachment> attachments, Resolution& into) {
  std::set<std::pair<std::string, std::string>> seen;
  std::map<std::tuple<std::string_view, std::string, std::string>, kube::Ref> namesakes;
  for (Attachment& attachment : attachments) {
    const kube::Ref& ref = attachment.ref;
    // A CRD that serves two versions shows each object twice.
    if (!seen.emplace(ref.uid, attachment.pool.name).second) continue;
    std::optional<Verdict> refusal = refusal_of(attachment, into);
    if (!refusal) {
      const auto [holder, is_first] =
          namesakes.try_emplace({ref.resource.kind, ref.key.name, attachment.pool.name}, ref);
      if (!is_first)
        refusal = {"NameInUse", fmt::format("{} takes its place", title_of(holder->second))};
    }
    into.attachments.push_back({std::move(attachment), refusal.value_or(Verdict())});
  }
}

}  // namespace

std::string title_of(const kube::Ref& object) {
  return fmt::format("{}.{} {}", object.resource.kind, object.resource.group, object.key.name);
}

Resolution resolve(std::vector<PoolShape> pools, std::vector<Attachment> attachments) {
  Resolution resolution;
  settle_pools(std::move(pools), resolution);
  screen(std::move(attachments), resolution);
  // Timestamps have whole seconds, so the name often decides.
  std::ranges::stable_sort(resolution.attachments, {}, [](const Resolution::Judged& each) {
    return std::tie(each.attachment.created, each.attachment.ref.key.name);
  });
  std::map<std::string, RuleBuilder> builders;
  for (auto& [attachment, verdict] : resolution.attachments) {
    if (!verdict.reason.empty()) continue;
    routing::PoolRules& rules = resolution.pools.at(attachment.pool.name).rules;
    verdict = builders.try_emplace(attachment.pool.name, rules).first->second.add(attachment);
  }
  return resolution;
}

}  // namespace drover::discovery
