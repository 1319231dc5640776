// Keeps a client's session on one endpoint.

#include <array>

#include "routing/plugins/recent_table.h"
#include "routing/plugins/step.h"
#include "routing/table.h"

namespace drover::routing::plugins {
namespace {

enum class Insistence : std::uint8_t { scorer, filter };

class SessionAffinity : public Step {
 public:
  SessionAffinity(Insistence insistence, std::string profile)
      : insistence_(insistence), profile_(std::move(profile)) {}

  void filter(const Pick& pick, Candidates& candidates) override {
    if (insistence_ != Insistence::filter) return;
    home_ = find_home(pick, candidates);
    prefer(candidates, [&](const Candidate& c) { return c.endpoint == home_; });
  }

  void score(const Scoring& scoring) override {
    if (insistence_ != Insistence::scorer) return;
    home_ = find_home(scoring.pick, scoring.candidates);
    scoring.give_each([&](const Candidate& c) { return c.endpoint == home_ ? 1 : 0; });
  }

  void note(const Pick& pick, const Placement& placement) override {
    if (profile_.empty() ? placement.is_primary : placement.profile == profile_)
      bind(pick, placement, home_);
  }

 private:
  // The candidate that the request's session is bound to, if any.
  virtual const Endpoint* find_home(const Pick& pick, std::span<const Candidate> candidates) = 0;
  virtual void bind(const Pick& pick, const Placement& placement, const Endpoint* home) = 0;

  Insistence insistence_;
  std::string profile_;
  const Endpoint* home_ = nullptr;  // For the pick that is under way.
};

// The client carries the binding, so it holds across routers and restarts.
class TokenSessions : public SessionAffinity {
 public:
  TokenSessions(Insistence insistence, std::string profile, std::string header)
      : SessionAffinity(insistence, std::move(profile)), header_(std::move(header)) {}

 private:
  static constexpr std::size_t longest_token = 1024;

  const Endpoint* find_home(const Pick& pick, std::span<const Candidate> candidates) override {
    const std::string_view token = pick.query.header(header_);
    if (token.empty() || token.size() > longest_token) return nullptr;
    const auto id = base64_decode(token);
    if (!id) return nullptr;
    const auto home = std::ranges::find_if(
        candidates, [&](const Candidate& c) { return c.state().facts.id == *id; });
    return home == candidates.end() ? nullptr : home->endpoint;
  }

  void bind(const Pick&, const Placement& placement, const Endpoint*) override {
    // A filter and a scorer may share the header.
    std::erase_if(placement.response_headers,
                  [&](const auto& set) { return set.first == header_; });
    placement.response_headers.emplace_back(header_,
                                            base64_encode(placement.endpoint.state().facts.id));
  }

  std::string header_;
};

// The client names its session, and the binding is kept here.
class NamedSessions : public SessionAffinity {
 public:
  NamedSessions(Insistence insistence, std::string profile, std::vector<std::string> headers,
                Duration lifetime)
      : SessionAffinity(insistence, std::move(profile)),
        headers_(std::move(headers)),
        lifetime_(lifetime) {}

 private:
  static constexpr std::size_t most_sessions = 1U << 17U;

  struct Binding {
    std::uint64_t address_hash = 0;
    Instant expiry;
  };

  // Pools that share this router each have their own sessions.
  std::optional<std::uint64_t> session_of(const Pick& pick) const {
    const std::uint64_t pool = pick.route == nullptr ? 0
                                                     : combine_hashes(hash_bytes(pick.route->ns),
                                                                      hash_bytes(pick.route->pool));
    for (const std::string& header : headers_) {
      if (const auto id = trim(pick.query.header(header)); !id.empty())
        return combine_hashes(pool, hash_bytes(id));
    }
    return std::nullopt;
  }

  const Endpoint* find_home(const Pick& pick, std::span<const Candidate> candidates) override {
    const auto session = session_of(pick);
    const Binding* binding = session ? bindings_.find(*session) : nullptr;
    if (binding == nullptr || binding->expiry < pick.now) return nullptr;
    const auto home = std::ranges::find(candidates, binding->address_hash,
                                        [](const Candidate& c) { return c.state().address_hash; });
    return home == candidates.end() ? nullptr : home->endpoint;
  }

  // A session that was outvoted this once keeps its home.
  void bind(const Pick& pick, const Placement& placement, const Endpoint* home) override {
    const auto session = session_of(pick);
    if (!session || (home != nullptr && home != &placement.endpoint)) return;
    bindings_.write(*session) = {placement.endpoint.state().address_hash, pick.now + lifetime_};
  }

  std::vector<std::string> headers_;
  Duration lifetime_;
  RecentTable<Binding> bindings_{most_sessions};
};

std::string header_name_in(const Settings& settings, std::string_view otherwise) {
  std::string name(trim(settings.text("header", otherwise)));
  std::ranges::transform(name, name.begin(), to_lower);
  const auto fits = [](char c) {
    return is_digit(c) || is_lower(c) || std::string_view("-_.").contains(c);
  };
  if (name.empty() || !std::ranges::all_of(name, fits))
    settings.refuse("header", "must be the name of a header");
  return name;
}

template <Insistence How>
std::shared_ptr<Step> session_affinity(const Recipe& recipe) {
  const Settings& parameters = recipe.parameters;
  std::string profile = parameters.text("profileName");
  std::string token_header =
      header_name_in(parameters.section("encodedEndpointHeaderConfig"), "x-session-token");

  const Settings named = parameters.section("sessionIdConfig");
  named.ignore({"evictionSweepSeconds"});
  const double seconds = std::min(named.positive_or("evictionTtlSeconds", 300), 1e8);
  std::vector<std::string> id_headers;
  for (const Settings& source : named.sections("sources")) {
    if (source.has("attribute"))
      source.refuse("attribute", "Drover reads session ids from headers only");
    id_headers.push_back(header_name_in(source, ""));
  }
  if (id_headers.empty()) id_headers.emplace_back("x-session-id");

  if (parameters.one_of<bool>("strategy",
                              {{"encoded_endpoint_header", true}, {"session_id", false}}))
    return std::make_shared<TokenSessions>(How, std::move(profile), std::move(token_header));
  return std::make_shared<NamedSessions>(How, std::move(profile), std::move(id_headers),
                                         from_seconds(seconds));
}

constexpr std::array session_step_types{
    StepType{"session-affinity-scorer", session_affinity<Insistence::scorer>},
    StepType{"session-affinity-filter", session_affinity<Insistence::filter>},
};

}  // namespace

std::span<const StepType> session_steps() { return session_step_types; }

}  // namespace drover::routing::plugins
