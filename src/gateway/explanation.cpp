#include "gateway/explanation.h"

#include <cmath>

#include <boost/json.hpp>
#include <openssl/crypto.h>

#include "base/loop.h"
#include "base/text.h"

namespace drover::gateway {
namespace {

// The whole must fit in a header.
std::string briefly(std::string_view text) { return valid_utf8(truncate(text, 200)); }

double to_thousandths(double value) {
  return std::isfinite(value) ? std::round(value * 1000) / 1000 : 0;
}

boost::json::object standing_json(const routing::Standing& standing) {
  boost::json::object json{{"address", briefly(standing.address)},
                           {"pod", briefly(standing.pod)},
                           {"cachedTokens", standing.cached_tokens},
                           {"running", standing.running},
                           {"waiting", standing.waiting},
                           {"cacheUse", to_thousandths(standing.cache_use)}};
  if (standing.score) json["score"] = to_thousandths(*standing.score);
  return json;
}

std::string_view awaited_by(const routing::Route& route) {
  if (route.wake_patience()) return "wake";
  if (!route.endpoints.empty()) return "room";
  return route.adapter ? "adapter" : "endpoint";
}

}  // namespace

std::unique_ptr<Explanation> Explanation::if_asked(const net::Head& request, std::string_view key) {
  const std::string_view shown = request.get(routing::explain_header);
  if (shown.empty() || key.empty()) return nullptr;
  const auto is_ours = [&](std::string_view one) {
    return one.size() == key.size() && CRYPTO_memcmp(one.data(), key.data(), key.size()) == 0;
  };
  return std::ranges::any_of(split(shown, ','), is_ours) ? std::make_unique<Explanation>()
                                                         : nullptr;
}

void Explanation::note_rewrite(std::string_view rule, std::string_view from) {
  rewrite_ = briefly(rule);
  rewritten_from_ = briefly(from);
}

void Explanation::note_wait(const routing::Route& route) {
  if (waited_for_.empty()) waited_for_ = awaited_by(route);
  waiting_since_ = now();
}

void Explanation::note_pick(const routing::Assignment& assignment, std::uint32_t prompt_tokens) {
  const routing::Directions& directions = assignment.directions();
  waiting_since_ = never;
  waited_ += assignment.queued();
  prompt_tokens_ = prompt_tokens;
  prefiller_ = directions.prefiller ? directions.prefiller->address() : "";
  ranking_ = directions.ranking ? *directions.ranking : routing::Ranking();
}

void Explanation::note_failure(const routing::Endpoint& endpoint, std::string_view problem) {
  failures_.emplace_back(briefly(endpoint.address()), briefly(problem));
}

std::string Explanation::header(const routing::Route* route) const {
  boost::json::array endpoints;
  for (const routing::Standing& standing : ranking_.best)
    endpoints.push_back(standing_json(standing));
  boost::json::array retries;
  for (const auto& [address, problem] : failures_)
    retries.push_back(boost::json::object{{"address", address}, {"error", problem}});
  boost::json::object json{{"model", route != nullptr ? briefly(route->full_name) : ""},
                           {"promptTokens", prompt_tokens_},
                           {"candidates", ranking_.candidates},
                           {"endpoints", std::move(endpoints)},
                           {"retries", std::move(retries)}};
  if (!rewritten_from_.empty()) json["rewrite"] = {{"rule", rewrite_}, {"from", rewritten_from_}};
  if (!prefiller_.empty()) json["prefiller"] = prefiller_;
  if (!waited_for_.empty()) {
    const Duration in_vain = waiting_since_ == never ? Duration() : now() - waiting_since_;
    json["wait"] = {{"for", waited_for_}, {"ms", (waited_ + in_vain) / 1ms}};
  }
  return base64_encode(boost::json::serialize(json));
}

}  // namespace drover::gateway
