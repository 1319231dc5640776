#include "discovery/router_config_parts.h"

namespace drover::discovery {
namespace {

using Meaning = engine::Gauge::Meaning;

void read_source(const Settings& parameters, engine::Scraping& scraping) {
  scraping.path = parameters.text("path", scraping.path);
  if (!scraping.path.starts_with('/')) scraping.path.insert(0, "/");
  if (std::ranges::any_of(scraping.path, [](char c) { return c <= ' ' || c > '~'; }))
    parameters.refuse("path", "must be a URL's path, with spaces and the like percent-encoded");
  scraping.port = parameters.port("port", 0);
  if (const auto interval = parameters.duration("interval"))
    scraping.interval = std::max<Duration>(*interval, 50ms);

  const engine::ScrapingTls files{.skip_verification = parameters.flag("insecureSkipVerify", true),
                                  .authority = parameters.text("caCertPath"),
                                  .certificate = parameters.text("clientCertPath"),
                                  .key = parameters.text("clientKeyPath")};
  if (!parameters.one_of<bool>("scheme", {{"http", false}, {"https", true}})) return;
  if (const auto used = scraping.use_tls(files); !used) parameters.refuse("", used.error().message);
}

std::shared_ptr<const engine::Dialect> read_dialect(const Settings& entry) {
  constexpr std::pair<std::string_view, Meaning> keys[] = {
      {"queuedRequestsSpec", Meaning::waiting},     {"runningRequestsSpec", Meaning::running},
      {"kvUsageSpec", Meaning::cache_use},          {"loraSpec", Meaning::adapters},
      {"cacheInfoSpec", Meaning::cache_shape},      {"cacheBlockSizeSpec", Meaning::block_size},
      {"cacheNumBlocksSpec", Meaning::block_count},
  };
  entry.ignore({"customMetrics"});  // Only plugins that we lack read them.
  const std::string size_label = entry.text("cacheBlockSizeLabelName", "block_size");
  const std::string count_label = entry.text("cacheNumBlocksLabelName", "num_gpu_blocks");

  std::vector<engine::Gauge> gauges;
  for (const auto& [key, meaning] : keys) {
    const std::string spec = entry.text(key);
    if (spec.empty()) continue;
    if (auto gauge = engine::Gauge::parse(meaning, spec)) {
      gauge->block_size_label = size_label;
      gauge->block_count_label = count_label;
      gauges.push_back(std::move(*gauge));
    } else {
      entry.refuse(key, gauge.error().message);
    }
  }
  return std::make_shared<const engine::Dialect>(std::move(gauges));
}

void read_extractor(const Settings& parameters, engine::Scraping& scraping) {
  scraping.engine_label = parameters.text("engineLabelKey", scraping.engine_label);
  scraping.default_engine = parameters.text("defaultEngine", scraping.default_engine);
  for (const Settings& entry : parameters.sections("engineConfigs")) {
    const std::string name = entry.required_text("name");
    entry.call(name);
    scraping.engines[name] = read_dialect(entry);
  }
  if (!scraping.engines.contains(scraping.default_engine))
    parameters.refuse("defaultEngine",
                      fmt::format("no engine is named {:?}", scraping.default_engine));
}

// The names of the plugins that `sources` puts to use.
std::vector<std::string> read_sources(const Settings& section, const Catalog& catalog) {
  std::vector<std::string> used;
  const auto use = [&](const Settings& holder, std::string_view implied) {
    used.push_back(holder.required_text("pluginRef"));
    catalog.check_reference(holder, "pluginRef", implied);
  };
  for (const Settings& source : section.sections("sources")) {
    use(source, "metrics-data-source");
    for (const Settings& extractor : source.sections("extractors"))
      use(extractor, "core-metrics-extractor");
  }
  return used;
}

// Checks every plugin of the type, and applies the one that is in use or is the only one.
void apply_one(const std::vector<Declared>& plugins, const std::vector<std::string>& used,
               void (*read)(const Settings&, engine::Scraping&), engine::Scraping& scraping) {
  bool applied = false;
  for (const Declared& plugin : plugins) {
    const bool applies = plugins.size() == 1 || std::ranges::contains(used, plugin.name);
    if (applies && std::exchange(applied, true))
      plugin.entry.refuse("", fmt::format("Drover can use only one {}", plugin.type));
    engine::Scraping unused;
    read(plugin.parameters, applies ? scraping : unused);
  }
}

std::optional<EndpointsFile> read_discovery(const Settings& section, Catalog& catalog) {
  StringMap<EndpointsFile> files;
  for (const Declared& plugin : catalog.claim("file-discovery")) {
    files[plugin.name] = {plugin.parameters.required_text("path"),
                          plugin.parameters.flag("watchFile", false)};
  }
  const EndpointsFile* named = catalog.resolve(section, "pluginRef", files, "a file-discovery");
  return named != nullptr ? std::optional(*named) : std::nullopt;
}

}  // namespace

void read_data_layer(const Settings& root, Catalog& catalog, RouterConfig& config) {
  const Settings section = root.section("dataLayer");
  section.flag("injectDefaults", true);
  section.duration("crossReplicaSyncInterval");
  catalog.check_reference(section, "crossReplicaSyncerPluginRef");

  const std::vector<std::string> used = read_sources(section, catalog);
  apply_one(catalog.claim("metrics-data-source"), used, read_source, config.scraping);
  apply_one(catalog.claim("core-metrics-extractor"), used, read_extractor, config.scraping);
  config.endpoints_file = read_discovery(section.section("discovery"), catalog);

  // Endpoints and their models are always followed.
  catalog.claim("endpoint-notification-source");
  catalog.claim("models-data-extractor");
  for (const Declared& plugin : catalog.claim("models-data-source")) {
    plugin.parameters.ignore({"scheme", "path", "insecureSkipVerify", "caCertPath",
                              "clientCertPath", "clientKeyPath", "interval"});
  }
}

}  // namespace drover::discovery
