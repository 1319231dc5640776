#include "discovery/router_config.h"

#include "base/yaml.h"
#include "discovery/router_config_parts.h"
#include "routing/plugins/handlers.h"
#include "routing/plugins/profiles.h"

namespace drover::discovery {
namespace {

constexpr std::size_t longest_config = 1U << 20U;
constexpr std::size_t most_plugins = 256;

Result<> check_kind(const Settings& root, const routing::plugins::Document& document) {
  root.required_text("kind");
  root.one_of<bool>("kind", {{"EndpointPickerConfig", true}});
  root.required_text("apiVersion");
  root.one_of<bool>("apiVersion", {{"llm-d.ai/v1alpha1", true},
                                   {"inference.networking.x-k8s.io/v1alpha1", true}});
  return document.first_error();
}

// Whether one of the parsers lets any body through. The others are always on.
bool read_parsers(const Settings& root, Catalog& catalog) {
  StringMap<bool> parsers;
  for (const std::string_view type :
       {"openai-parser", "anthropic-parser", "vllmhttp-parser", "passthrough-parser"}) {
    const bool passes = type == "passthrough-parser";
    parsers.emplace(type, passes);
    for (const Declared& plugin : catalog.claim(type)) parsers[plugin.name] = passes;
  }
  std::vector<Settings> uses = root.section("requestHandler").sections("parsers");
  if (const Settings older = root.section("parser"); older.present()) uses.push_back(older);

  bool passthrough = false;
  for (const Settings& use : uses) {
    use.required_text("pluginRef");
    const bool* passes = catalog.resolve(use, "pluginRef", parsers, "a parser");
    passthrough = passthrough || (passes != nullptr && *passes);
  }
  return passthrough;
}

}  // namespace

Result<RouterConfig> parse_router_config(std::string_view text) {
  namespace plugins = routing::plugins;
  if (text.size() > longest_config) return fail(Cause::too_large, "it is larger than 1 MiB");
  auto content = yaml::parse(text);
  if (!content) return Failure(content.error());
  plugins::Document document(std::move(*content));
  const Settings root = document.root();
  if (const auto checked = check_kind(root, document); !checked) return Failure(checked.error());

  Catalog catalog(root);
  if (catalog.all().size() > most_plugins)
    return fail(Cause::too_large, "plugins: more than {}", most_plugins);
  const auto detectors = plugins::read_detectors(catalog);
  RouterConfig config{
      .policy = read_handler(root, catalog, read_profiles(root, catalog, detectors)),
      .flow = read_flow(root, catalog, detectors),
      .passthrough = read_parsers(root, catalog)};
  read_data_layer(root, catalog, config);
  read_prefix_producers(catalog, config);

  // A missing plugin explains any reference to it, so it is told first.
  for (const Result<>& check :
       {catalog.all_claimed(), document.first_error(), document.unknown_key()}) {
    if (!check) return Failure(check.error());
  }
  return config;
}

}  // namespace drover::discovery
