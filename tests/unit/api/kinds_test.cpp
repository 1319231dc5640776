#include "api/crds.h"
#include "api/inference_pool.h"
#include "api/pod.h"
#include "api/secret.h"
#include "base/yaml.h"
#include "tests/support/check.h"

namespace drover::api {
namespace {

namespace json = boost::json;

template <class T>
Result<T> from_yaml(std::string_view text) {
  return kube::decode<T>(must(yaml::parse(text)));
}

TEST(Pod, ServesWhileReadyAndNotBeingDeleted) {
  const Pod ready = must(from_yaml<Pod>(R"(
metadata: {name: a, namespace: team, creationTimestamp: "2025-01-01T00:00:00Z"}
spec: {nodeName: node, containers: [{name: c}]}
status:
  phase: Running
  podIP: 10.0.0.1
  conditions: [{type: Ready, status: "True", lastProbeTime: null}]
)"));
  EXPECT_EQ(ready.spec.node_name, "node");
  EXPECT_TRUE(is_serving(ready));
  Pod deleted = ready;
  Pod unready = ready;
  Pod unaddressed = ready;
  deleted.metadata.deletion_timestamp = WallTime();
  unready.status.conditions.front().status = "Unknown";
  unaddressed.status.pod_ip.clear();
  for (const Pod& pod : {deleted, unready, unaddressed}) EXPECT_FALSE(is_serving(pod));
}

TEST(Secret, IsDecodedAndNeverRepeatedInAnError) {
  EXPECT_EQ(must(from_yaml<Secret>("data: {key: aHVudGVyMg==}")).data.at("key").content, "hunter2");
  EXPECT_EQ(error_of(from_yaml<Secret>("data: {key: hunter2}")), R"(data["key"]: expected base64)");
}

TEST(InferencePool, HasItsDefaultsAndSelectsInItsNamespace) {
  InferencePool pool = must(from_yaml<InferencePool>(R"(
metadata: {name: chat, namespace: team}
spec: {selector: {matchLabels: {app: chat}}, targetPorts: [{number: 80}], endpointPickerRef: {name: e}}
)"));
  EXPECT_EQ(pool.spec.app_protocol, "http");
  EXPECT_EQ(pool.spec.endpoint_picker_ref,
            (EndpointPickerRef{"", "Service", "e", {}, FailureMode::fail_close}));
  EXPECT_TRUE(selects(pool, {.ns = "team", .labels = {{"app", "chat"}, {"x", "y"}}}));
  EXPECT_FALSE(selects(pool, {.ns = "other", .labels = {{"app", "chat"}}}));
  EXPECT_FALSE(selects(pool, {.ns = "team", .labels = {{"app", "code"}}}));
  pool.spec.selector = {};
  EXPECT_FALSE(selects(pool, {.ns = "team"}));
}

void expect_descriptions(const json::value& schema, const std::string& path) {
  if (const json::value* items = schema.as_object().if_contains("items"))
    expect_descriptions(*items, path);
  const json::value* properties = schema.as_object().if_contains("properties");
  if (properties == nullptr) return;
  for (const auto& [name, property] : properties->as_object()) {
    if (path.empty() && (name == "apiVersion" || name == "kind" || name == "metadata")) continue;
    const std::string inner = path + '.' + std::string(name);
    EXPECT_TRUE(property.as_object().contains("description")) << inner;
    expect_descriptions(property, inner);
  }
}

TEST(Crds, DescribeEveryFieldAndSurviveYaml) {
  ASSERT_FALSE(all_crds().empty());
  for (const json::value& crd : all_crds()) {
    expect_descriptions(crd.at_pointer("/spec/versions/0/schema/openAPIV3Schema"), "");
    EXPECT_EQ(must(yaml::parse(yaml::format(crd))), crd);
  }
}

}  // namespace
}  // namespace drover::api
