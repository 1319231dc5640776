#include "local/launch.h"

#include "local/projection.h"
#include "tests/unit/local/pod_builder.h"

namespace drover::local {
namespace {

using testing::HasSubstr;

Surroundings around(const Pod& pod) {
  using enum SourceName::Kind;
  return {.pod = &pod,
          .pod_ip = "127.64.0.1",
          .allocatable = {{"cpu", Quantity(8)}},
          .sources = {{{secret, "s"}, {{"path", "/v/x"}, {"binary", std::string(1, '\0')}}},
                      {{config_map, "c"}, {{"path", "/v/x"}}}}};
}

// The variable X, or the error.
std::string x_of(std::string_view container_fields) {
  const Pod pod =
      pod_with(fmt::format("containers: [{{name: m, command: [run], {}}}]", container_fields));
  auto launch =
      plan_launch(around(pod), pod.spec.containers[0], {"/own", {{"v", "/V"}}, {{"PATH", "/bin"}}});
  return launch ? launch->command.environment["X"] : launch.error().message;
}

TEST(Launch, ResolvesAVariableOrSaysWhyNot) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"fieldRef: {fieldPath: status.podIP}", "127.64.0.1"},
      {"fieldRef: {fieldPath: \"metadata.labels['a']\"}", "b"},
      {"resourceFieldRef: {resource: limits.cpu}", "8"},
      {"resourceFieldRef: {resource: requests.cpu}", "2"},
      {"resourceFieldRef: {resource: limits.memory, divisor: 1Mi}", "1024"},
      {"configMapKeyRef: {name: c, key: path}", "/V/x"},
      {"secretKeyRef: {name: s, key: path}", "/v/x"},
      {"secretKeyRef: {name: s, key: other, optional: true}", ""},
      {"secretKeyRef: {name: s, key: other}", R"(variable X: secret "s" has no key "other")"},
      {"secretKeyRef: {name: c, key: path}", R"(variable X: secret "c" not found)"},
      {"secretKeyRef: {name: s, key: binary}", "variable X holds a NUL byte"}};
  for (const auto& [source, value] : cases) {
    EXPECT_EQ(x_of(fmt::format("resources: {{requests: {{cpu: 1100m}}, limits: {{memory: 1Gi}}}}, "
                               "volumeMounts: [{{name: v, mountPath: /v/}}], "
                               "env: [{{name: X, valueFrom: {{{}}}}}]",
                               source)),
              value);
  }
}

TEST(Launch, ExpandsOnlyEarlierVariables) {
  EXPECT_EQ(
      x_of("env: [{name: A, value: a}, {name: X, value: $(A)$(B)$(HOME)}, {name: B, value: b}]"),
      "a$(B)$(HOME)");
}

TEST(Launch, RefusesAnExpandedSubPathThatLeaves) {
  EXPECT_EQ(x_of("env: [{name: UP, value: a/../..}], volumeMounts: [{name: v, mountPath: /v, "
                 "subPathExpr: $(UP)}]"),
            "the subPath of /v leaves its volume");
}

TEST(Projection, RefusesNamesOutsideTheVolumeOrReservedInIt) {
  const Pod pod;
  for (const char* path : {"../x", "/x", "a/../../x", "..data", "./..data/x", ".", ""}) {
    VolumeItem item{.key = "path", .path = path};
    const ProjectedVolume volume{
        .sources = {{.config_map = FileSource{.name = "c", .items = {item}}}}};
    EXPECT_THAT(error_of(project(around(pod), volume, {})), HasSubstr("inside the volume")) << path;
  }
}

}  // namespace
}  // namespace drover::local
