#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <boost/json/value.hpp>

#include "base/error.h"
#include "base/process.h"
#include "net/url.h"

namespace drover::kube {

// Given in place, or in a file that is read again from time to time. The file outranks `content`.
struct Credential {
  std::string content;
  std::filesystem::path file;

  bool empty() const { return content.empty() && file.empty(); }
};

// A program that prints credentials, as EKS, GKE and AKS use.
struct ExecPlugin {
  std::string api_version;
  std::vector<std::string> argv;
  Environment environment;
  std::string install_hint;
  bool wants_cluster_info = false;
  boost::json::value cluster_config;  // The cluster's extension for plugins, or null.
};

// Which API server to call, and as whom.
struct Config {
  net::Url server;
  std::optional<net::Url> proxy;
  std::string tls_server_name;
  bool skip_verification = false;
  Credential authority;  // The system's authorities if empty.

  Credential certificate;
  Credential key;
  Credential token;
  std::optional<ExecPlugin> exec;

  std::string ns = "default";  // The context's, or else the pod's.
};

struct ConfigSources {
  std::filesystem::path kubeconfig;  // From a flag, so it must exist.
  std::string context;               // The current one if empty.
  Environment environment = current_environment();
  std::filesystem::path service_account = "/var/run/secrets/kubernetes.io/serviceaccount";
};

// Takes the first of: `kubeconfig`, $KUBECONFIG, the pod's service account, ~/.kube/config.
// Finding none has the cause `not_found`.
Result<Config> load_config(const ConfigSources& sources = {});

// Whether this process runs in a pod, whichever credentials it uses.
bool in_pod(const Environment& environment = current_environment());

}  // namespace drover::kube
