#pragma once

#include "discovery/router_config.h"
#include "routing/plugins/detectors.h"

// The readers behind `parse_router_config`. They leave their errors in the document.
namespace drover::discovery {

using routing::plugins::Catalog;
using routing::plugins::Declared;
using routing::plugins::Settings;

// `featureGates`, `flowControl` and the plugins that it refers to.
routing::FlowOptions read_flow(const Settings& root, Catalog& catalog,
                               const StringMap<routing::plugins::DetectorPlugin>& detectors);

// `dataLayer` and its plugins, into `scraping` and `endpoints_file`.
void read_data_layer(const Settings& root, Catalog& catalog, RouterConfig& config);

// The producers of prefix matches, into `kv` and `scraping.cache_tokens`.
void read_prefix_producers(Catalog& catalog, RouterConfig& config);

}  // namespace drover::discovery
