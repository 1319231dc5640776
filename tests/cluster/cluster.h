#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json.hpp>

#include "api/config_map.h"
#include "kube/client.h"
#include "tests/cluster/faulty_proxy.h"
#include "tests/support/check.h"

namespace drover::cluster {

namespace json = boost::json;
using testing::ElementsAre;
using testing::HasSubstr;

json::value parsed(std::string_view yaml_text);

// A test against the real control plane, in a namespace of its own. The first one starts the
// cluster, and it stops when the test program ends, however that happens.
class ClusterTest : public testing::Test {
 protected:
  ClusterTest();

  static const std::filesystem::path& folder();  // For the test's own files too.
  static kube::Config admin_config();

  // What it printed. A failure ends the test.
  std::string kubectl(std::vector<std::string> arguments) const;

  // Creates an object in the test's namespace.
  kube::ApiResult<json::value> create(const kube::Resource& resource, json::value object);

  // Creates or changes a ConfigMap whose one key is "v".
  api::ConfigMap put_config(const std::string& name, const std::string& value = "1",
                            kube::Labels labels = {});

  bool exists(const kube::Ref& target);

  std::unique_ptr<kube::Client> admin;  // Direct, and strict about unknown fields.
  std::string ns;
  FaultyProxy proxy;
  std::unique_ptr<kube::Client> client;  // Through the proxy, as strict, with pages of 2.
};

}  // namespace drover::cluster
