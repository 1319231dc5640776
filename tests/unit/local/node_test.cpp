#include "local/node.h"

#include "local/addresses.h"
#include "local/layout.h"
#include "net/listener.h"
#include "tests/support/check.h"

namespace drover::local {
namespace {

TEST(SimulatedNode, HasWhatWasDeclaredAndTheMachinesRest) {
  const Machine machine{.capacity = {{"cpu", Quantity(2)}, {"memory", Quantity(9)}}};
  const Node node =
      must(parse_simulated_node("a,gpus=4,cpu=64,label=k=v,taint=t:NoExecute", machine));
  EXPECT_TRUE(is_served(node));
  EXPECT_EQ(kube::value_of(node.metadata.labels, "k"), "v");
  EXPECT_TRUE((node.spec.taints == std::vector<api::Taint>{{"t", "", "NoExecute"}}));
  const ResourceList expected{
      {"cpu", Quantity(64)}, {"memory", Quantity(9)}, {"nvidia.com/gpu", Quantity(4)}};
  EXPECT_TRUE(must(node_status(node, machine, {})).allocatable == expected);
}

TEST(SimulatedNode, LeavesACordonAloneWhenItIsAppliedAgain) {
  const auto applied = kube::encode(must(parse_simulated_node("a,taint=t:NoExecute", {})));
  EXPECT_EQ(applied.at("spec").as_object().size(), 1);
}

TEST(SimulatedNode, NamesWhatIsWrong) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", "must start with a name"}, {"gpus=1", "must start with a name"},
      {"local", "own node"},          {"a,gpus=-1", "gpus=-1"},
      {"a,label=k", "label=k"},       {"a,taint=t", "must end in"}};
  for (const auto& [text, says] : cases) {
    EXPECT_THAT(error_of(parse_simulated_node(text, {})), testing::HasSubstr(says));
  }
}

TEST(PodAddresses, KeepAPodsOwnAndAreNotReusedSoon) {
  PodAddresses addresses(70, 254);
  EXPECT_EQ(addresses.take("127.70.1.1"), "127.70.1.1");
  EXPECT_EQ(addresses.take("127.70.1.1"), "127.70.0.254");
  addresses.release("127.70.0.254");
  EXPECT_EQ(addresses.take("127.71.0.9"), "127.70.1.2");
}

TEST(Reservations, KeepAPortFromOtherClustersButNotFromItsPart) {
  const std::string host(loopback);
  Reservations ours;
  const std::uint16_t port = must(ours.port(host, {0}));
  Reservations theirs;
  EXPECT_THAT(error_of(theirs.port(host, {port})), testing::HasSubstr("another Drover cluster"));
  EXPECT_NE(must(theirs.port(host, {port, 0})), port);
  EXPECT_EQ(error_of(net::Listener::open({host, port})), "no error");
}

}  // namespace
}  // namespace drover::local
