#include "api/node_labels.h"
#include "local/provider/lifecycle.h"
#include "tests/support/check.h"

namespace drover::provider {
namespace {

constexpr WallTime birth = WallTime() + 1000h;

capacity::Offering offering_of(std::string type, std::string capacity_type, double price) {
  return {.labels = {{std::string(api::node_label::instance_type), std::move(type)},
                     {std::string(api::node_label::zone), "a"},
                     {std::string(api::node_label::capacity_type), std::move(capacity_type)}},
          .price = price};
}

const capacity::Catalog& two_types() {
  static const capacity::Catalog catalog{
      {.name = "large",
       .allocatable = {{"cpu", Quantity(8)}},
       .offerings = {offering_of("large", "on-demand", 4)}},
      {.name = "small",
       .allocatable = {{"cpu", Quantity(2)}},
       .offerings = {offering_of("small", "on-demand", 2), offering_of("small", "spot", 1)}}};
  return catalog;
}

api::NodeClaim claim_for(std::int64_t cpus, std::vector<api::NodeRequirement> requirements = {}) {
  api::NodeClaim claim;
  claim.metadata = {
      .uid = "u", .creation_timestamp = birth, .finalizers = {std::string(finalizer)}};
  claim.spec.requirements = std::move(requirements);
  claim.spec.resources.requests = {{"cpu", Quantity(cpus)}};
  return claim;
}

TEST(SimulatedMarket, SellsTheCheapestThatCanBeHad) {
  const api::NodeRequirement no_spot{std::string(api::node_label::capacity_type),
                                     api::NodeRequirement::Operator::not_in,
                                     {"spot"}};
  const api::NodeRequirement custom{.key = "team", .values = {"a"}};
  const Fault spot_quota{.capacity_type = "spot", .quota = 1};
  const kube::Labels spot = offering_of("small", "spot", 0).labels;
  struct Case {
    api::NodeClaim claim;
    std::vector<Fault> faults;
    std::vector<kube::Labels> running;
    std::string_view outcome;
  };
  const Case cases[] = {
      {claim_for(1), {}, {}, "spot small"},
      {claim_for(3), {}, {}, "on-demand large"},
      {claim_for(1, {no_spot}), {}, {}, "on-demand small"},
      {claim_for(1, {custom}), {}, {}, "spot small"},
      {claim_for(1), {{.instance_type = "small", .sold_out = true}}, {}, "on-demand large"},
      {claim_for(1), {{.zone = "b", .sold_out = true}}, {}, "spot small"},
      {claim_for(1), {spot_quota}, {}, "spot small"},
      {claim_for(1), {spot_quota}, {spot}, "on-demand small"},
      {claim_for(1), {{.quota = 1}}, {spot}, "simulated spot small in a would exceed a quota of 1"},
      {claim_for(3), {{.sold_out = true}}, {}, "simulated on-demand large in a is sold out"},
      {claim_for(9), {}, {}, "no simulated machine meets its requirements and requests"}};
  for (const Case& each : cases) {
    const auto sold = choose_instance(each.claim, two_types(), each.faults, each.running);
    EXPECT_EQ(
        sold ? fmt::format("{} {}", kube::value_of(sold->labels, api::node_label::capacity_type),
                           kube::value_of(sold->labels, api::node_label::instance_type))
             : sold.error().message,
        each.outcome);
  }
}

// The claim takes each status that it is given, until it has to wait or go.
Step settle(api::NodeClaim claim, const Fault& fault, Duration age) {
  while (true) {
    Step step = next_step(
        {.claim = &claim, .catalog = &two_types(), .faults = {fault}, .time = birth + age});
    if (const auto* launch = std::get_if<Launch>(&step)) {
      claim.status = launch->status;
    } else if (const auto* set = std::get_if<SetStatus>(&step)) {
      claim.status = set->status;
    } else {
      return step;
    }
  }
}

TEST(SimulatedClaim, IsGivenUpAtKarpentersDeadlines) {
  const std::tuple<Fault, Duration, std::string_view> cases[] = {
      {{.launch_hangs = true}, 5min, "LaunchTimeout"},
      {{.never_registers = true}, 15min, "RegistrationTimeout"},
      {{.boot_delay = 1h}, 15min, "RegistrationTimeout"}};
  for (const auto& [fault, limit, reason] : cases) {
    api::NodeClaim claim = claim_for(1);
    if (!fault.launch_hangs) claim.status.conditions = {{"Launched", "True"}};
    EXPECT_TRUE(std::get<Wait>(settle(claim, fault, limit - 1s)).until == birth + limit);
    EXPECT_EQ(std::get<DeleteClaim>(settle(claim, fault, limit)).reason, reason);
  }
}

TEST(SimulatedClaim, BootsAfterItsDelay) {
  const Fault slow{.boot_delay = 40s};
  EXPECT_TRUE(std::get<Wait>(settle(claim_for(1), slow, 39s)).until == birth + 40s);
  EXPECT_EQ(std::get<CreateNode>(settle(claim_for(1), slow, 40s)).node.spec.provider_id,
            "simulated://u");
}

TEST(SimulatedDrain, EvictsInWaves) {
  const kube::OwnerReference daemons{.kind = "DaemonSet", .controller = true};
  std::vector<Resident> pods{
      {.metadata = {.name = "critical"}, .spec = {.priority_class_name = "system-node-critical"}},
      {.metadata = {.name = "daemon", .owner_references = {daemons}}},
      {.metadata = {.name = "plain"}}};
  pods.insert(pods.begin(), {{.spec = {.tolerations = {{.operator_ = "Exists"}}}},
                             {.status = {.phase = "Succeeded"}}});
  for (const std::string_view name : {"plain", "daemon", "critical"}) {
    const std::vector<kube::Ref> wave = must(next_evictions(pods));
    ASSERT_EQ(wave.size(), 1U);
    EXPECT_EQ(wave[0].key.name, name);
    pods.back().metadata.deletion_timestamp = birth;
    EXPECT_TRUE(must(next_evictions(pods)).empty()) << "the next wave waits for " << name;
    pods.pop_back();
  }
  EXPECT_FALSE(next_evictions(pods));
}

}  // namespace
}  // namespace drover::provider
