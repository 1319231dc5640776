#include "kube/crd.h"

#include "api/crds.h"
#include "api/inference_pool.h"
#include "base/files.h"
#include "base/process.h"
#include "base/yaml.h"
#include "tests/cluster/cluster.h"

namespace drover::cluster {
namespace {

using api::InferencePool;

constexpr std::string_view full_pool = R"(
metadata: {generateName: pool-}
spec:
  selector: {matchLabels: {app: chat}}
  targetPorts: [{number: 8000}]
  endpointPickerRef: {name: picker, port: {number: 9002}}
status:
  parents:
  - parentRef: {name: gateway}
    conditions:
    - {type: Accepted, status: "True", reason: Accepted, message: "", lastTransitionTime: "2025-01-01T00:00:00Z"}
)";

struct Edit {
  std::string pointer;
  json::value value;  // Null removes the field.
};

// Every field of the schema, with values on both sides of each of its limits.
std::vector<Edit> edits() {
  std::vector<Edit> all;
  const auto add = [&](const std::string& pointer, const json::value& values) {
    for (const json::value& value : values.as_array()) all.push_back({pointer, value});
  };
  const auto add_sizes = [&](const std::string& pointer, std::size_t most,
                             const std::function<json::value(std::size_t)>& make) {
    for (const std::size_t size : {most, most + 1}) all.push_back({pointer, make(size)});
  };
  const auto add_list_sizes = [&](const std::string& pointer, std::size_t most,
                                  const std::string& item, const char* key) {
    add_sizes(pointer, most, [&](std::size_t size) {
      json::array list(size, parsed(full_pool).at_pointer(item));
      for (std::size_t i = 0; i < size && key; ++i) {
        json::value& distinct = list[i].at(key);
        distinct = distinct.is_string() ? json::value(fmt::format("T{}", i)) : json::value(i + 1);
      }
      return json::value(list);
    });
  };
  const std::string picker = "/spec/endpointPickerRef";
  const std::string parent = "/status/parents/0";
  const std::string condition = parent + "/conditions/0";
  const std::pair<std::string, std::size_t> texts[] = {{"/spec/selector/matchLabels/app", 63},
                                                       {picker + "/group", 253},
                                                       {picker + "/kind", 63},
                                                       {picker + "/name", 253},
                                                       {parent + "/controllerName", 253},
                                                       {parent + "/parentRef/group", 253},
                                                       {parent + "/parentRef/kind", 63},
                                                       {parent + "/parentRef/name", 253},
                                                       {parent + "/parentRef/namespace", 63},
                                                       {condition + "/type", 316},
                                                       {condition + "/reason", 1024},
                                                       {condition + "/message", 32768}};
  for (const auto& [pointer, most] : texts) {
    add(pointer,
        parsed(
            R"([~, 1, '', A, 1a, a-, -a, a--b, a.b, a..b, a.-b, a_b, a_, 'a:b', 'a,', a b, a.b/C_d, A/b, a/, a/b/%])"));
    const std::string start = pointer.ends_with("controllerName") ? "a/" : "";
    add_sizes(pointer, most, [&](std::size_t size) {
      return json::value(start + std::string(size - start.size(), 'a'));
    });
  }
  for (const std::string& pointer : {std::string("/spec/targetPorts/0/number"),
                                     picker + "/port/number", condition + "/observedGeneration"}) {
    add(pointer, parsed("[~, -1, 0, 1, 65535, 65536, '80', 1.5]"));
  }
  for (const std::string& pointer : std::vector<std::string>{
           "/spec", "/spec/selector", "/spec/selector/matchLabels", "/spec/targetPorts", picker,
           picker + "/port", "/status/parents", parent + "/parentRef", parent + "/conditions"}) {
    add(pointer, parsed("[~, {}, []]"));
  }
  add("/spec/selector/matchExpressions", parsed("[[]]"));
  add("/spec/selector/matchLabels", parsed("[{'not a key!': a}]"));
  add("/spec/targetPorts", parsed("[[{number: 1}, {number: 1}]]"));
  add("/spec/appProtocol", parsed("[http, kubernetes.io/h2c, grpc, '']"));
  add(picker, parsed("[{name: a, kind: Other}, {name: a, kind: Service}]"));
  add(picker + "/failureMode", parsed("[FailOpen, FailClose, FailClosed]"));
  add(condition + "/status", parsed("[~, 'False', Unknown, 'true']"));
  add(condition + "/lastTransitionTime", parsed("[~, yesterday]"));
  add_list_sizes("/spec/targetPorts", 8, "/spec/targetPorts/0", "number");
  add_list_sizes("/status/parents", 32, parent, nullptr);
  add_list_sizes(parent + "/conditions", 8, condition, "type");
  add_list_sizes(parent + "/conditions", 1, condition, nullptr);
  add_sizes("/spec/selector/matchLabels", 64, [](std::size_t size) {
    json::object labels;
    while (labels.size() < size) labels[fmt::format("k{}", labels.size())] = "v";
    return json::value(labels);
  });
  return all;
}

class Crds : public ClusterTest {
 protected:
  Crds() {
    for (const json::value& crd : api::all_crds()) must(block_on(kube::install_crd(*admin, crd)));
  }

  // The spec and status as stored, with their defaults, or the reason for the refusal.
  json::value verdict(const kube::Resource& resource, const Edit& edit) {
    json::value pool = parsed(full_pool);
    pool.set_at_pointer(edit.pointer, edit.value);
    auto stored = kube::ApiResult<json::value>();
    if (edit.pointer.starts_with("/spec")) {
      pool.as_object().erase("status");
      stored = create(resource, pool);
    } else {
      json::object change;
      change["status"] = pool.at("status");
      stored = block_on(
          admin->patch({resource, {ns, "status"}}, {.body = change, .subresource = "status"}));
    }
    if (!stored) return json::string(stored.error().reason);
    EXPECT_EQ(error_of(kube::decode<InferencePool>(*stored)), "no error");
    for (const char* field : {"apiVersion", "metadata"}) stored->as_object().erase(field);
    return *stored;
  }
};

TEST_F(Crds, TakeATypedPoolAndShowItsColumns) {
  InferencePool pool{{.name = "chat", .ns = ns},
                     {.selector = {{{"app", "chat"}}},
                      .target_ports = {{8000}},
                      .endpoint_picker_ref = api::EndpointPickerRef{.name = "picker"}}};
  EXPECT_THAT(error_of(block_on(client->apply(pool))), HasSubstr("needs a port"));
  pool.spec.endpoint_picker_ref->port = {9002};
  EXPECT_EQ(must(block_on(client->apply(pool))).spec, pool.spec);
  EXPECT_THAT(kubectl({"get", "infpool"}),
              testing::ContainsRegex(R"(chat +\{"app":"chat"\} +8000 +picker)"));
}

TEST_F(Crds, ArePrintedInFormsThatKubectlTakes) {
  for (const char* format : {"yaml", "json"}) {
    const Captured printed =
        must(block_on(capture({.argv = {DROVER_PROGRAM, "crds", "-o", format}}, 30s)));
    must(write_file(folder() / "crds", printed.output));
    // A difference from what is installed would be a conflict.
    EXPECT_THAT(kubectl({"apply", "--server-side", "--dry-run=server", "-f", folder() / "crds"}),
                HasSubstr("inferencepools"));
  }
}

TEST_F(Crds, JudgeAnInferencePoolAsUpstreamsDoes) {
  const std::filesystem::path shared =
      environment_variable("DROVER_SHARED_DIR").value_or(DROVER_DEFAULT_SHARED_DIR);
  const auto text =
      read_file(shared / "upstream/crds/inference.networking.k8s.io_inferencepools.yaml");
  if (!text) GTEST_SKIP() << "set DROVER_SHARED_DIR to compare with upstream: " << text.error();
  // Under another group, so that both can be installed at once.
  constexpr kube::Resource theirs{"upstream.test.dev", "v1", "InferencePool", "inferencepools"};
  json::value crd = parsed(*text);
  crd.as_object().erase("status");
  crd.at("metadata") = parsed("name: inferencepools.upstream.test.dev");
  crd.at_pointer("/spec/group") = theirs.group;
  crd.at_pointer("/spec/names").as_object().erase("shortNames");
  must(block_on(kube::install_crd(*admin, crd)));
  json::value holder = parsed(full_pool);
  holder.at("metadata") = parsed("name: status");
  for (const kube::Resource& resource : {InferencePool::resource, theirs})
    must(create(resource, holder));

  std::size_t accepted = 0;
  const std::vector<Edit> all = edits();
  for (const Edit& edit : all) {
    const json::value expected = verdict(theirs, edit);
    EXPECT_EQ(verdict(InferencePool::resource, edit), expected)
        << edit.pointer << " = " << json::serialize(edit.value).substr(0, 80);
    accepted += expected.is_object() ? 1 : 0;
  }
  EXPECT_GT(accepted, 100);
  EXPECT_GT(all.size() - accepted, 100);
}

}  // namespace
}  // namespace drover::cluster
