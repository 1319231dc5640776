#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/cluster_link.h"
#include "cli/picker_flags.h"
#include "engine/scraping.h"
#include "kube/config.h"

namespace drover::cli {

// The flags of llm-d's picker, and ours beside them.
struct EppFlags {
  void add_to(CLI::App& to);

  // Checks the flags against each other, and works out those that follow from others.
  Result<> settle();

  // Lays the flags that say how to read engines' metrics over the config's word.
  Result<> adjust(engine::Scraping& scraping) const;

  const CLI::App* command = nullptr;
  RouterFlags router;
  PickerFlags picker;
  LinkFlags cluster;

  std::string host = default_host();
  std::uint16_t grpc_port = 9002;
  std::uint16_t health_port = 9003;
  std::uint16_t metrics_port = 9090;
  std::vector<std::string> endpoints;
  std::string selector;
  std::string lease_namespace;
  bool elect_leader = false;
  Duration drain_window = 30s;

  bool metrics_auth = kube::in_pod();
  std::string metrics_certificates;
  std::string metrics_client_authority;

  int verbosity = 2;
  std::string zap_level;
  std::string zap_encoder;

  Duration refresh_interval = 250ms;
  std::string scrape_scheme;
  std::string scrape_path;
  std::uint16_t scrape_port = 0;
  bool scrape_skip_verification = true;
  std::map<std::string, std::string> gauge_specs;  // By flag.
};

}  // namespace drover::cli
