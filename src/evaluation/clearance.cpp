#include "evaluation/clearance.h"

#include <fmt/ranges.h>

#include "api/config_map.h"
#include "api/lm_eval_job.h"
#include "base/log.h"
#include "evaluation/kinds.h"

namespace drover::evaluation {
namespace {

constexpr std::string_view rival_lease = "b7e9931f.trustyai.opendatahub.io";

// The Lease goes unrenewed for a while when its operator restarts.
constexpr int lease_durations_of_silence = 4;
// Its times are on another clock, and so are believed only when they are this far back.
constexpr Duration certainly_stale = 10min;

struct Right {
  std::string_view verb;
  kube::Resource resource;
  std::string_view subresource;
  std::string_view name;
  std::string_view ns;
};

std::vector<Right> essential_rights(const Options& options) {
  std::vector<Right> rights{
      {"patch", api::LMEvalJob::resource},
      {"patch", api::LMEvalJob::resource, "status"},
      {"create", Pod::resource},
      {"get", Pod::resource},
      {"delete", Pod::resource},
      {"watch", Pod::resource},
      {"get", Pod::resource, "log"},
      {"watch", api::ConfigMap::resource, "", dsc_config_name, options.config_namespace}};
  if (!options.beside_trustyai) rights.push_back({"watch", kube::Lease::resource, "", rival_lease});
  return rights;
}

Task<kube::ApiResult<std::vector<std::string>>> missing_rights(kube::Client& client,
                                                               const Options& options) {
  constexpr kube::Resource review{"authorization.k8s.io", "v1", "SelfSubjectAccessReview",
                                  "selfsubjectaccessreviews", false};
  std::vector<std::string> missing;
  for (const Right& right : essential_rights(options)) {
    boost::json::value question;
    question.set_at_pointer("/spec/resourceAttributes", nullptr) = {
        {"verb", right.verb},
        {"group", right.resource.group},
        {"resource", right.resource.plural},
        {"subresource", right.subresource},
        {"name", right.name},
        {"namespace", right.ns}};
    const auto answer = co_await client.create(review, std::move(question));
    if (!answer) co_return kube::ApiFailure(answer.error());
    boost::system::error_code absent;
    const boost::json::value* allowed = answer->find_pointer("/status/allowed", absent);
    if (allowed != nullptr && *allowed == true) continue;
    missing.push_back(fmt::format("{} {}{}{}", right.verb, right.resource.plural,
                                  right.subresource.empty() ? "" : "/", right.subresource));
  }
  co_return missing;
}

}  // namespace

Task<> wait_for_rights(kube::Client& client, const Options& options) {
  Backoff pauses(1s, 30s);
  std::string told;
  while (true) {
    const auto missing = co_await missing_rights(client, options);
    if (missing && missing->empty()) co_return;
    const std::string why = missing ? fmt::format("Drover may not {}", fmt::join(*missing, ", "))
                                    : missing.error().message;
    if (std::exchange(told, why) != why) log::warn("leaving LMEvalJobs alone", {{"reason", why}});
    co_await sleep_for(pauses.next());
  }
}

Rival::Rival(kube::Client& client)
    : leases_(client, {.fields = fmt::format("metadata.name={}", rival_lease)}),
      subscription_(leases_.on_change(
          [this](const auto& before, const auto& after) { note(before.get(), after.get()); })) {
  following_.spawn(leases_.run());
}

void Rival::note(const kube::Lease* before, const kube::Lease* after) {
  if (after == nullptr) {
    expiries_.erase(kube::key_of(*before));
  } else {
    const kube::LeaseSpec& spec = after->spec;
    const bool is_stale = before == nullptr && spec.renew_time &&
                          spec.renew_time->time + certainly_stale < wall_now();
    const auto duration =
        std::chrono::seconds(std::clamp(spec.lease_duration_seconds.value_or(15), 1, 300));
    if (!is_stale) expiries_[kube::key_of(*after)] = now() + duration * lease_durations_of_silence;
  }
  changed_.notify_all();
}

Instant Rival::present_until() const {
  Instant latest;
  for (const auto& [lease, expiry] : expiries_) latest = std::max(latest, expiry);
  return latest;
}

Task<> Rival::wait_absent() {
  co_await leases_.wait_synced();
  if (now() >= present_until()) co_return;
  const auto latest =
      std::ranges::max_element(expiries_, {}, [](auto& each) { return each.second; });
  log::warn("leaving LMEvalJobs alone",
            {{"lease", latest->first.text()},
             {"reason",
              "TrustyAI's operator runs; if it does not serve them, start Drover with "
              "--evaluation-beside-trustyai"}});
  while (now() < present_until()) co_await wait_until(changed_, present_until());
  log::info("TrustyAI's operator has stopped");
}

Task<> Rival::wait_present() {
  while (now() >= present_until()) co_await changed_.wait();
}

}  // namespace drover::evaluation
