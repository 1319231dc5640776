#include "kube/conditions.h"
#include "kube/crd.h"
#include "kube/lease.h"
#include "tests/unit/kube/fixtures.h"

namespace drover::kube {
namespace {

enum class Policy : std::uint8_t { always, on_failure };
BOOST_DESCRIBE_ENUM(Policy, always, on_failure)

struct Probe {
  IntOrString port;
  std::string host_ip;

  static void describe(Fields<Probe>& field) { field(&Probe::host_ip).named("hostIP"); }
  bool operator==(const Probe&) const = default;
};
BOOST_DESCRIBE_STRUCT(Probe, (), (port, host_ip))

struct TimedProbe : Probe {
  Duration period = 10s;
  bool operator==(const TimedProbe&) const = default;
};
BOOST_DESCRIBE_STRUCT(TimedProbe, (Probe), (period))

struct Sample {
  std::string image_name;
  std::int32_t replicas = 1;
  std::optional<std::int64_t> seed;
  std::optional<std::string> note;
  Policy policy = Policy::always;
  std::vector<TimedProbe> probes;
  std::map<std::string, Quantity> limits;
  Bytes blob;
  json::value template_;

  static void describe(Fields<Sample>& field) {
    field(&Sample::replicas, "How many.").defaulted().range(0);
    field(&Sample::limits).size(1, 2).atomic();
    field.whole().rule("self.replicas < 9", "too many");
  }
  bool operator==(const Sample&) const = default;
};
BOOST_DESCRIBE_STRUCT(Sample, (),
                      (image_name, replicas, seed, note, policy, probes, limits, blob, template_))

TEST(Codec, ReadsEveryKindOfMember) {
  const Sample sample = must(decode<Sample>(parsed(R"(
imageName: engine
replicas: null
seed: 9007199254740993
policy: OnFailure
probes: [{port: 80, hostIP: "::1", period: 1m}, {port: http}]
limits: {cpu: 0.5, gpu: 2, memory: 1.5Gi}
blob: AAE=
template: {any: [thing]}
unknown: ignored
)")));
  EXPECT_EQ(encode(sample), parsed(R"(
imageName: engine
replicas: 1
seed: 9007199254740993
policy: OnFailure
probes: [{port: 80, hostIP: "::1", period: 60s}, {port: http, period: 10s}]
limits: {cpu: 500m, gpu: "2", memory: 1536Mi}
blob: AAE=
template: {any: [thing]}
)"));
}

TEST(Codec, LeavesOutWhatIsUnsetButNotZero) {
  EXPECT_EQ(encode(Sample{.replicas = 0}), parsed("{replicas: 0, policy: Always}"));
  EXPECT_EQ(encode(Sample{.seed = 0, .note = ""}),
            parsed("{replicas: 1, seed: 0, note: '', policy: Always}"));
  EXPECT_EQ(encode(ObjectMeta{.name = "a", .ns = "b"}), parsed("{name: a, namespace: b}"));
  EXPECT_EQ(encode(Sample{.template_ = json::object()}).at("template"), json::object());
  EXPECT_EQ(encode(Condition()).at("message"), "");
}

TEST(Codec, WritesLeaseTimesWithSixDigits) {
  EXPECT_EQ(encode(LeaseSpec{.renew_time = MicroTime{WallTime(1s)}}).at("renewTime"),
            "1970-01-01T00:00:01.000000Z");
}

TEST(Codec, NamesThePathOfABadField) {
  const std::pair<const char*, const char*> cases[] = {
      {"[]", "expected an object, found a list"},
      {"replicas: two", "replicas: expected an integer, found a string"},
      {"replicas: 1.5", "replicas: expected an integer of 32 bits"},
      {"replicas: 2147483648", "replicas: expected an integer of 32 bits"},
      {"policy: Never", "policy: expected one of Always, OnFailure"},
      {"probes: {}", "probes: expected a list, found an object"},
      {"probes: [{}, {hostIP: 1}]", "probes[1].hostIP: expected a string, found a number"},
      {"limits: {a.b/c: 1K}", R"(limits["a.b/c"]: expected a quantity such as 500m or 1.5Gi)"},
  };
  for (const auto& [text, expected] : cases)
    EXPECT_EQ(error_of(decode<Sample>(parsed(text))), expected);
}

RC_GTEST_PROP(Codec, DecodesWhatItEncodes,
              (const std::string& text, std::int32_t number, std::int64_t wide,
               const std::vector<std::uint32_t>& periods)) {
  Sample sample{.image_name = text,
                .replicas = number,
                .seed = wide,
                .note = text,
                .limits = {{text, Quantity(wide)}},
                .blob = {text}};
  for (const std::uint32_t period : periods) sample.probes.push_back({{text, text}, period * 1us});
  RC_ASSERT(decode<Sample>(encode(sample)) == sample);
}

RC_GTEST_PROP(Codec, AcceptsOrNamesAnyValueInAnyField, ()) {
  const auto name = *rc::gen::element<std::string>("imageName", "replicas", "seed", "policy",
                                                   "probes", "limits", "blob");
  auto text = *rc::gen::element<std::string>("1", "-1e300", "x", "true", "~", "''", "{port: []}");
  for (const bool list : *rc::gen::resize(2, rc::gen::arbitrary<std::vector<bool>>())) {
    text = list ? fmt::format("[{}]", text) : fmt::format("{{k: {}}}", text);
  }
  const auto sample = decode<Sample>(parsed(name + ": " + text));
  if (!sample) RC_ASSERT(sample.error().message.starts_with(name));
}

TEST(Schema, FollowsTheStruct) {
  const json::value schema = schema_of(codec_of<Sample>());
  EXPECT_EQ(
      schema.at_pointer("/properties/replicas"),
      parsed("{type: integer, format: int32, description: How many., minimum: 0, default: 1}"));
  EXPECT_EQ(schema.at_pointer("/properties/policy/enum"), parsed("[Always, OnFailure]"));
  EXPECT_EQ(schema.at_pointer("/properties/limits/maxProperties"), 2);
  EXPECT_EQ(schema.at_pointer("/properties/limits/x-kubernetes-map-type"), "atomic");
  EXPECT_EQ(schema.at_pointer("/properties/probes/items/properties/hostIP/type"), "string");
  EXPECT_EQ(schema.at_pointer("/x-kubernetes-validations/0/message"), "too many");
}

TEST(Conditions, ChangeTheirTimeOnlyWithTheirStatus) {
  Conditions conditions;
  EXPECT_TRUE(set_condition(conditions, {"Ready", "False", "Waiting"}, WallTime(1500ms)));
  EXPECT_FALSE(set_condition(conditions, {"Ready", "False", "Waiting"}, WallTime(2s)));
  EXPECT_TRUE(set_condition(conditions, {"Ready", "False", "Loading"}, WallTime(3s)));
  EXPECT_EQ(conditions.at(0).last_transition_time, WallTime(1s));
  EXPECT_FALSE(is_true(conditions, "Ready"));
  EXPECT_TRUE(
      set_condition(conditions, {"Ready", "True", "Up", std::string(40'000, 'x')}, WallTime(4s)));
  EXPECT_TRUE(is_true(conditions, "Ready"));
  EXPECT_EQ(conditions.at(0).last_transition_time, WallTime(4s));
  EXPECT_EQ(conditions.at(0).message.size(), 32768);
  EXPECT_EQ(decode<Conditions>(encode(conditions)), conditions);
}

TEST(Owners, StayInTheirNamespaceAndAreNotReplaced) {
  ObjectMeta child{.name = "child", .ns = "a"};
  EXPECT_THAT(error_of(set_controller(child, {Thing::resource, {"b", "x"}, "1"})),
              HasSubstr("outside its namespace"));
  EXPECT_THAT(error_of(set_controller(child, {Thing::resource, {"a", "x"}, ""})),
              HasSubstr("no UID"));
  must(set_controller(child, {crd_resource, {"", "x"}, "1"}));
  must(set_controller(child, {crd_resource, {"", "x"}, "1"}));
  EXPECT_EQ(child.owner_references.size(), 1);
  EXPECT_THAT(error_of(set_controller(child, {Thing::resource, {"a", "y"}, "2"})),
              HasSubstr("already controlled"));
}

}  // namespace
}  // namespace drover::kube
