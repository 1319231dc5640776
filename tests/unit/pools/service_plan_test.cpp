#include "pools/service_plan.h"

#include "pools/slice_plan.h"
#include "tests/unit/pools/resources.h"

namespace drover::pools {
namespace {

using Lines = std::vector<std::string>;

std::string naming(std::string_view service, int port = 9002) {
  return fmt::format("{{endpointPickerRef: {{name: '{}', port: {{number: {}}}}}}}", service, port);
}

// The Service "epp" as we make it for the pool "p".
api::Service our_service() {
  return {.metadata = {.name = "epp",
                       .ns = "a",
                       .uid = "s",
                       .labels = {{"drover.dev/routers", "system"}},
                       .owner_references = {{"inference.networking.k8s.io/v1", "InferencePool", "p",
                                             "inference.networking.k8s.io/p"}}},
          .spec = {.ports = {{"grpc-9002", 9002, "http2"}}}};
}

api::Service changed_service(void (*change)(api::Service&)) {
  api::Service service = our_service();
  change(service);
  return service;
}

Lines steps_of(const ServicePlan& plan) {
  constexpr std::array verbs{"create", "patch", "patch status", "remove"};
  Lines lines;
  lines.reserve(plan.writes.size() + plan.complaints.size());
  for (const Write& write : plan.writes)
    lines.push_back(
        fmt::format("{} {}", verbs.at(std::to_underlying(write.verb)), write.target.key.name));
  for (const Complaint& complaint : plan.complaints) lines.push_back(complaint.notice.reason);
  return lines;
}

struct ServiceCase {
  std::string_view name;
  Resources resources;
  std::optional<api::Service> service;
  Lines steps;
  std::set<net::HostPort> pickers;
  std::set<net::HostPort> in_slices;

  ServicePlan plan() const {
    ServicesSeen seen{"system", pickers,
                      std::make_shared<const discovery::Resolution>(resources.resolved())};
    if (service) seen.services.push_back(std::make_shared<const api::Service>(*service));
    for (const api::EndpointSlice& slice : slices_for(our_service(), in_slices))
      seen.slices.push_back(std::make_shared<const api::EndpointSlice>(slice));
    return plan_services(seen);
  }
};

TEST(ServicePlan, WritesOnlyWhatIsOursAndDiffers) {
  const auto pool = [] { return Resources().pool("p", naming("epp")); };
  const net::HostPort one{"192.0.2.1", 9002};
  const net::HostPort two{"192.0.2.2", 9002};
  const ServiceCase cases[] = {
      {"no reference", Resources().pool("p")},
      {"creates it", pool(), {}, {"create epp"}, {one}},
      {"then a slice for each family and port",
       pool(),
       our_service(),
       {"create epp-drover-v4-9002", "create epp-drover-v4-9003", "create epp-drover-v6-9002"},
       {one, two, {"192.0.2.1", 9003}, {"2001:db8::1", 9002}}},
      {"rests", pool(), our_service(), {}, {one}, {one}},
      {"follows the replicas", pool(), our_service(), {"patch epp-drover-v4-9002"}, {two}, {one}},
      {"no replica", pool(), our_service(), {"remove epp-drover-v4-9002"}, {}, {one}},
      {"addresses that a slice cannot hold",
       pool(),
       our_service(),
       {"NoPickerAddress"},
       {{"127.0.0.2", 1}, {"::1", 1}, {"fe80::1", 1}, {"0.0.0.0", 1}, {"localhost", 1}}},
      {"a second pool", pool().pool("q", naming("epp")), our_service(), {"patch epp"}},
      {"another name",
       Resources().pool("p", naming("new")),
       our_service(),
       {"remove epp", "create new"}},
      {"an owner that we have not seen yet", Resources(), our_service()},
      {"someone else's",
       pool(),
       changed_service([](auto& s) { s.metadata.labels = {}; }),
       {},
       {one}},
      {"another installation's",
       pool(),
       changed_service([](auto& s) { s.metadata.labels[routers_label] = "other"; }),
       {},
       {one}},
      {"ours, overwritten by a user's",
       pool(),
       changed_service([](auto& s) { s.spec.selector = {{"app", "epp"}}; }),
       {"patch epp", "remove epp-drover-v4-9002"},
       {one},
       {one}},
      {"ExternalName",
       pool(),
       api::Service{{.name = "epp"}, {.type = "ExternalName"}},
       {"InvalidExtensionRef"}},
      {"an unknown kind",
       Resources().pool("p", "{endpointPickerRef: {name: epp, kind: Other}}"),
       {},
       {"InvalidExtensionRef"}},
      {"an impossible name", Resources().pool("p", naming("a.b")), {}, {"InvalidExtensionRef"}},
      {"a namesake of an older group",
       Resources().pool("p").alpha_pool("p", "{extensionRef: {name: epp}}"),
       {},
       {"NameInUse"}},
  };
  for (const ServiceCase& c : cases) EXPECT_EQ(steps_of(c.plan()), c.steps) << c.name;
}

TEST(ServicePlan, SharesOneServiceAmongThePoolsThatNameIt) {
  const ServiceCase shared{
      .resources =
          Resources().pool("p", naming("epp", 443)).alpha_pool("q", "{extensionRef: {name: epp}}")};
  const Write write = shared.plan().writes.at(0);
  const auto service = must(kube::decode<api::Service>(write.body));
  EXPECT_EQ(service.spec.ports, (std::vector<api::ServicePort>{{"grpc-443", 443, "http2"},
                                                               {"grpc-9002", 9002, "http2"}}));
  EXPECT_EQ(service.metadata.owner_references.size(), 2);
  EXPECT_EQ(write.relies_on.size(), 2);
}

}  // namespace
}  // namespace drover::pools
