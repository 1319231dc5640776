#include "routing/plugins/handlers.h"

#include "routing/plugins/scheduler.h"

namespace drover::routing::plugins {
namespace {

bool always_split(const Pick&, const Candidate&) { return true; }

StringMap<Decider> read_deciders(Catalog& catalog) {
  StringMap<Decider> deciders;
  for (const Declared& plugin : catalog.claim("always-disagg-pd-decider"))
    deciders[plugin.name] = always_split;
  for (const Declared& plugin : catalog.claim("always-disagg-multimodal-decider")) {
    deciders[plugin.name] = [](const Pick& pick, const Candidate&) {
      return pick.query.prompt->has_media();
    };
  }
  for (const Declared& plugin : catalog.claim("prefix-based-pd-decider")) {
    const std::int64_t uncached = plugin.parameters.integer("nonCachedTokens", 0);
    const std::int64_t whole = plugin.parameters.integer("promptTokens", 0);
    deciders[plugin.name] = [=](const Pick& pick, const Candidate& decoder) {
      return uncached > 0 && std::cmp_greater_equal(pick.query.prompt->tokens(), whole) &&
             std::cmp_greater_equal(decoder.uncached_tokens(pick), uncached);
    };
  }
  return deciders;
}

class HandlerReader {
 public:
  HandlerReader(Catalog& catalog, const std::vector<Profile>& profiles)
      : catalog_(&catalog), profiles_(&profiles), deciders_(read_deciders(catalog)) {}

  std::unique_ptr<Policy> single(const Settings& place) const {
    if (profiles_->size() > 1)
      place.refuse("", "several schedulingProfiles need a disagg-profile-handler");
    return profiles_->empty() ? nullptr : std::make_unique<Scheduler>(profiles_->front());
  }

  // It has had two spellings: `profiles: {decode: x}`, and before that `decodeProfile: x`.
  std::unique_ptr<Policy> disaggregated(const Settings& parameters) const {
    const Settings names = parameters.section("profiles");
    const Settings deciders = parameters.section("deciders");
    const auto name_of = [&](std::string_view stage) {
      return names.text(stage, parameters.text(fmt::format("{}Profile", stage), stage));
    };
    Decider prefill = decider(parameters, "deciderPluginName");
    prefill = decider(parameters, "prefillDeciderPluginName", prefill);
    prefill = decider(deciders, "prefill", prefill);
    const Decider encode =
        decider(deciders, "encode", decider(parameters, "encodeDeciderPluginName"));
    // No step here looks at another stage's pick, so the order only means that nobody is asked.
    if (parameters.one_of<bool>("stageOrder", {{"decode-first", false}, {"prefill-first", true}}))
      prefill = always_split;
    return split(parameters, name_of("decode"), stage(name_of("prefill"), prefill),
                 stage(name_of("encode"), encode));
  }

  // What came before `disagg-profile-handler`.
  std::unique_ptr<Policy> prefill_decode(const Settings& parameters) const {
    parameters.ignore({"prefixPluginType", "prefixPluginName"});
    Recipe{parameters, *catalog_}.needs_prefixes();
    if (parameters.port("primaryPort", 0) != 0)
      parameters.refuse("primaryPort",
                        "is not supported; list each rank's port in the pool's targetPorts");
    const auto usual = deciders_.find("prefix-based-pd-decider");
    const Decider prefill = decider(parameters, "deciderPluginName",
                                    usual == deciders_.end() ? nullptr : usual->second);
    if (!prefill)
      parameters.refuse("deciderPluginName", "is required without a prefix-based-pd-decider");
    return split(parameters, parameters.text("decodeProfile", "decode"),
                 stage(parameters.text("prefillProfile", "prefill"), prefill), std::nullopt);
  }

 private:
  Decider decider(const Settings& holder, std::string_view key,
                  const Decider& otherwise = {}) const {
    const Decider* named = catalog_->resolve(holder, key, deciders_, "a decider");
    return named != nullptr ? *named : otherwise;
  }

  std::optional<Stage> stage(const std::string& name, const Decider& decides) const {
    const auto profile = std::ranges::find(*profiles_, name, &Profile::name);
    if (profile == profiles_->end() || !decides) return std::nullopt;
    return Stage{*profile, decides};
  }

  std::unique_ptr<Policy> split(const Settings& parameters, const std::string& decode,
                                std::optional<Stage> prefill, std::optional<Stage> encode) const {
    const auto profile = std::ranges::find(*profiles_, decode, &Profile::name);
    if (profile != profiles_->end())
      return std::make_unique<Scheduler>(*profile, std::move(prefill), std::move(encode));
    parameters.refuse("", fmt::format("no profile is named {:?}, which is to decode", decode));
    return nullptr;
  }

  const Catalog* catalog_;
  const std::vector<Profile>* profiles_;
  StringMap<Decider> deciders_;
};

}  // namespace

std::unique_ptr<Policy> read_handler(const Settings& root, Catalog& catalog,
                                     const std::vector<Profile>& profiles) {
  // The headers that these used to set are set for every split request.
  for (const char* type : {"disagg-headers-handler", "prefill-header-handler"}) {
    for (const Declared& plugin : catalog.claim(type))
      plugin.parameters.ignore({"prefillProfile", "encodeProfile"});
  }

  const HandlerReader reader(catalog, profiles);
  std::optional<std::unique_ptr<Policy>> policy;
  const auto adopt = [&](const Declared& handler, std::unique_ptr<Policy> made) {
    if (policy) handler.entry.refuse("", "only one profile handler is allowed");
    policy = std::move(made);
  };
  for (const Declared& handler : catalog.claim("single-profile-handler"))
    adopt(handler, reader.single(handler.entry));
  for (const Declared& handler : catalog.claim("disagg-profile-handler"))
    adopt(handler, reader.disaggregated(handler.parameters));
  for (const Declared& handler : catalog.claim("pd-profile-handler"))
    adopt(handler, reader.prefill_decode(handler.parameters));
  return policy ? std::move(*policy) : reader.single(root);
}

}  // namespace drover::routing::plugins
