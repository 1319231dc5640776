#include "routing/plugins/profiles.h"

namespace drover::routing::plugins {
namespace {

// One header holds the whole list, and a proxy tries few of them.
constexpr double most_picked = 64;

TokenLoad read_token_load(Catalog& catalog) {
  TokenLoad load;
  for (const Declared& producer : catalog.claim("inflight-load-producer")) {
    const Settings& parameters = producer.parameters;
    Recipe{parameters, catalog}.needs_prefixes();
    parameters.ignore({"syncCrossReplicaState"});
    const TokenLoad with_output{parameters.number("outputRatio", 1.5),
                                parameters.number("maxEstimatedOutputTokens", load.most_output)};
    if (parameters.flag("addEstimatedOutputTokens", false)) load = with_output;
  }
  return load;
}

// What profiles are put together from.
class Parts {
 public:
  Parts(Catalog& catalog, const StringMap<DetectorPlugin>& detectors) {
    const TokenLoad load = read_token_load(catalog);
    for (const auto types :
         {load_steps(), prefix_steps(), label_steps(), session_steps(), adapter_steps()}) {
      for (const StepType& type : types) {
        for (const Declared& plugin : catalog.claim(type.name))
          steps_[plugin.name] = type.make({plugin.parameters, catalog, load});
      }
    }
    read_pickers(catalog, "max-score-picker", Picker::Kind::max_score);
    read_pickers(catalog, "random-picker", Picker::Kind::random);
    read_pickers(catalog, "weighted-random-picker", Picker::Kind::weighted_random);

    // A detector alone is there for flow control, and is no reason to give up our own policy.
    empty_ = steps_.empty() && pickers_.empty();
    for (const auto& [name, detector] : detectors) steps_[name] = detector.filter;
  }

  bool empty() const { return empty_; }

  // Other plugins may be listed too, and do nothing there.
  void add(Profile& profile, const std::string& name, double weight, const Settings& place) {
    if (const auto step = steps_.find(name); step != steps_.end())
      profile.steps.emplace_back(step->second, weight);
    if (const auto picker = pickers_.find(name); picker != pickers_.end()) {
      if (has_picker_)
        place.refuse("", fmt::format("profile {:?} has a picker already", profile.name));
      profile.picker = picker->second;
      has_picker_ = true;
    }
  }

  Profile start(std::string name) {
    has_picker_ = false;
    return {.name = std::move(name), .picker = default_picker_.value_or(Picker())};
  }

 private:
  void read_pickers(Catalog& catalog, std::string_view type, Picker::Kind kind) {
    for (const Declared& plugin : catalog.claim(type)) {
      const double count = plugin.parameters.positive_or("maxNumOfEndpoints", 1);
      const Picker picker{kind, static_cast<std::size_t>(std::clamp(count, 1.0, most_picked))};
      pickers_[plugin.name] = picker;
      if (!default_picker_) default_picker_ = picker;
    }
  }

  StringMap<std::shared_ptr<Step>> steps_;
  StringMap<Picker> pickers_;
  std::optional<Picker> default_picker_;
  bool empty_ = true;
  bool has_picker_ = false;  // In the profile that was started last.
};

}  // namespace

std::vector<Profile> read_profiles(const Settings& root, Catalog& catalog,
                                   const StringMap<DetectorPlugin>& detectors) {
  Parts parts(catalog, detectors);
  std::vector<Profile> profiles;
  for (const Settings& entry : root.sections("schedulingProfiles")) {
    Profile profile = parts.start(entry.required_text("name"));
    entry.call(profile.name);
    if (std::ranges::contains(profiles, profile.name, &Profile::name))
      entry.refuse("name", "another profile has this name");
    for (const Settings& use : entry.sections("plugins")) {
      const std::string name = use.required_text("pluginRef");
      catalog.check_reference(use, "pluginRef");
      parts.add(profile, name, use.number("weight", 1, {-1e9, 1e9}), use);
    }
    profiles.push_back(std::move(profile));
  }

  if (parts.empty() && profiles.size() == 1 && profiles.front().steps.empty()) return {};
  if (profiles.empty() && !parts.empty()) {
    Profile& profile = profiles.emplace_back(parts.start("default"));
    for (const Declared& plugin : catalog.all()) parts.add(profile, plugin.name, 1, plugin.entry);
  }
  return profiles;
}

}  // namespace drover::routing::plugins
