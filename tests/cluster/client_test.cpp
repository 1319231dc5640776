#include "api/pod.h"
#include "api/secret.h"
#include "kube/events.h"
#include "kube/finalizer.h"
#include "kube/lease.h"
#include "kube/selector.h"
#include "tests/cluster/cluster.h"

namespace drover::cluster {
namespace {

using api::ConfigMap;
using kube::Patch;

constexpr kube::Resource budgets{"policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"};
constexpr kube::Resource stored_events{"events.k8s.io", "v1", "Event", "events"};

class Client : public ClusterTest {
 protected:
  ConfigMap read(const std::string& name) {
    return must(block_on(admin->get<ConfigMap>({ns, name})));
  }

  std::vector<std::string> names(const std::string& labels) {
    std::vector<std::string> found;
    for (const ConfigMap& each : must(block_on(client->list<ConfigMap>({ns, labels}))))
      found.push_back(each.metadata.name);
    return found;
  }

  // No scheduler takes it, so its status is the test's to write.
  api::Pod running_pod(const std::string& name) {
    json::value manifest = parsed(
        "{metadata: {labels: {app: a}}, spec: {schedulerName: none, containers: [{name: a, image: "
        "a}, {name: b, image: b}]}}");
    manifest.set_at_pointer("/metadata/name", name);
    // Pods are refused until the namespace has its service account.
    EXPECT_TRUE(eventually([&] { return create(api::Pod::resource, manifest).has_value(); }));
    api::Pod pod = must(block_on(admin->get<api::Pod>({ns, name})));
    must(block_on(admin->apply_status(
        kube::ref(pod), parsed("{phase: Running, conditions: [{type: Ready, status: 'True'}]}"))));
    return pod;
  }
};

TEST_F(Client, TellsFailuresApartByReason) {
  EXPECT_TRUE(block_on(client->get<kube::Lease>({ns, "l"})).error().not_found());
  kube::Lease lease{{.name = "l", .ns = ns}, {.renew_time = kube::MicroTime{WallTime(1s)}}};
  EXPECT_THAT(error_of(block_on(client->update(lease))), HasSubstr("needs the resourceVersion"));
  kube::Lease stored = must(block_on(client->create(lease)));
  const kube::ApiError twice = block_on(client->create(lease)).error();
  EXPECT_TRUE(twice.code == 409 && twice.already_exists() && !twice.conflict());

  stored.metadata.annotations["demand"] = "3";
  EXPECT_EQ(must(block_on(client->update(stored))).metadata.annotations.at("demand"), "3");
  const kube::ApiError stale = block_on(client->update(stored)).error();
  EXPECT_TRUE(stale.code == 409 && stale.conflict() && !stale.already_exists());
}

TEST_F(Client, CarriesASecretsBytes) {
  const std::string bytes("\0\xFF\n", 3);
  must(block_on(client->create(
      api::Secret{.metadata = {.name = "s", .ns = ns}, .data = {{"key", {bytes}}}})));
  EXPECT_EQ(must(block_on(client->get<api::Secret>({ns, "s"}))).data.at("key").content, bytes);
}

TEST_F(Client, PagesAndStartsAgainWhenATokenExpires) {
  for (const char* name : {"a", "b", "c", "d", "e"}) put_config(name, "1", {{"app", "x"}});
  EXPECT_THAT(names("app"), ElementsAre("a", "b", "c", "d", "e"));
  EXPECT_EQ(proxy.count("labelSelector=app&continue="), 2);
  proxy.inject({.on = "continue=", .code = 410, .reason = "Expired"});
  EXPECT_THAT(names("app"), ElementsAre("a", "b", "c", "d", "e"));
  EXPECT_EQ(proxy.count("limit=0"), 1);
  EXPECT_EQ(proxy.count("resourceVersion"), 0);
}

TEST_F(Client, AgreesWithTheServerOnSelectors) {
  put_config("a", "1", {{"app", "x"}});
  put_config("b", "1", {{"app", "z"}, {"tier", ""}});
  ASSERT_TRUE(eventually([&] { return exists({ConfigMap::resource, {ns, "kube-root-ca.crt"}}); }));
  const auto all = must(block_on(admin->list<ConfigMap>({ns})));
  for (const char* text : {"", "app", "!app", "app=x", "app!=x", "app in (x,z),tier",
                           "tier notin (a)", "tier=", "tier in (,a)"}) {
    const auto selector = must(kube::LabelSelector::parse(text));
    std::vector<std::string> expected;
    for (const ConfigMap& each : all) {
      if (selector.matches(each.metadata.labels)) expected.push_back(each.metadata.name);
    }
    EXPECT_EQ(names(text), expected) << text;
    EXPECT_EQ(names(must(selector.text())), expected) << text;
  }
}

TEST_F(Client, AgreesWithTheServerOnQuantities) {
  constexpr kube::Resource quotas{"", "v1", "ResourceQuota", "resourcequotas"};
  for (const char* text :
       {"1.5Gi", "0.5", "2000", "1024Ki", "0.5Ki", "1.1Ki", "1E", "1.5e3", "20e5", "+.5k", "7Ei"}) {
    json::value quota = parsed("metadata: {generateName: q}");
    quota.set_at_pointer("/spec/hard/memory", text);
    EXPECT_EQ(kube::string_at(must(create(quotas, quota)), "/spec/hard/memory"),
              must(Quantity::parse(text)).text());
  }
}

TEST_F(Client, AppliesItsWholeIntent) {
  put_config("a", "theirs", {{"owner", "admin"}});
  ConfigMap intent{{.name = "a", .ns = ns}, {{"v", "ours"}, {"extra", "1"}}};
  must(block_on(client->apply(intent)));
  intent.data.erase("extra");
  const ConfigMap stored = must(block_on(client->apply(intent)));
  EXPECT_EQ(stored.data, intent.data);
  EXPECT_EQ(kube::value_of(stored.metadata.labels, "owner"), "admin");
  EXPECT_EQ(must(block_on(client->apply(intent))).metadata.resource_version,
            stored.metadata.resource_version);

  // As read, with its managedFields.
  json::value raw = must(block_on(client->get(ConfigMap::resource, {ns, "a"})));
  must(block_on(client->apply(ConfigMap::resource, raw)));
  raw.as_object()["typo"] = 1;
  EXPECT_THAT(error_of(block_on(client->update(ConfigMap::resource, raw))),
              HasSubstr(R"(unknown field "typo")"));
}

TEST_F(Client, WithAUidNeverRevivesAnObjectOrTouchesItsNamesake) {
  const kube::Ref old = kube::ref(put_config("a"));
  const ConfigMap intent{{.name = "a", .ns = ns, .uid = old.uid}, {{"v", "stale"}}};
  must(block_on(client->remove(old)));
  EXPECT_TRUE(block_on(client->apply(intent)).error().conflict());
  put_config("a", "new");
  EXPECT_FALSE(block_on(client->apply(intent)));
  EXPECT_TRUE(block_on(client->remove(old)).error().conflict());
  EXPECT_FALSE(block_on(client->patch(old, {.body = parsed("data: {v: stale}")})));
  EXPECT_FALSE(
      block_on(client->patch(old, {Patch::Type::json, parsed("[{op: remove, path: /data}]")})));
  EXPECT_TRUE(
      block_on(client->remove(kube::ref(read("a")), {.resource_version = "1"})).error().conflict());
  EXPECT_EQ(read("a").data.at("v"), "new");
}

TEST_F(Client, PatchesInThreeWays) {
  const kube::Ref pod = kube::ref(running_pod("p"));
  must(block_on(client->patch(pod, {.body = parsed("metadata: {labels: {app: null, b: x}}")})));
  must(block_on(client->patch(
      pod, {Patch::Type::json, parsed("[{op: add, path: /metadata/labels/c, value: z}]")})));
  const json::value result = must(block_on(client->patch(
      pod, {Patch::Type::strategic, parsed("spec: {containers: [{name: b, image: new}]}")})));
  EXPECT_EQ(result.at_pointer("/metadata/labels"), parsed("{b: x, c: z}"));
  EXPECT_EQ(result.at_pointer("/spec/containers/1/image"), "new");
}

TEST_F(Client, RepeatsOnlyWhatIsSafe) {
  put_config("a");
  for (const auto kind : {Fault::Kind::reset, Fault::Kind::cut_reply}) proxy.inject({kind, "GET"});
  EXPECT_EQ(must(block_on(client->get<ConfigMap>({ns, "a"}))).data.at("v"), "1");

  proxy.inject({.on = "POST", .code = 429, .retry_after = 0});
  proxy.inject({Fault::Kind::lose_reply, "POST"});
  EXPECT_EQ(block_on(client->create(ConfigMap{{.name = "b", .ns = ns}})).error().code, 0);
  EXPECT_EQ(proxy.count("POST"), 2);
  EXPECT_TRUE(exists({ConfigMap::resource, {ns, "b"}})) << "the write landed";
}

TEST_F(Client, GivesUpOnSilence) {
  const auto impatient = must(kube::Client::create(proxy.config(), {.timeout = 200ms}));
  for (const auto kind : {Fault::Kind::silence, Fault::Kind::silent_body}) {
    proxy.inject({kind, "GET"});
    EXPECT_EQ(block_on(impatient->get<ConfigMap>({ns, "a"})).error().cause, Cause::timeout);
  }
}

TEST_F(Client, ReturnsABudgetsRefusalOfAnEvictionAtOnce) {
  const kube::Ref pod = kube::ref(running_pod("p"));
  const auto add_budget = [&](std::string_view name) {
    must(create(budgets, parsed(fmt::format("{{metadata: {{name: {}}}, spec: {{minAvailable: 1, "
                                            "selector: {{matchLabels: {{app: a}}}}}}}}",
                                            name))));
    return kube::Ref{budgets, {ns, std::string(name)}};
  };
  const kube::Ref first = add_budget("first");
  const kube::ApiError refusal = block_on(client->evict(pod)).error();
  EXPECT_TRUE(refusal.code == 429 && refusal.has_cause("DisruptionBudget")) << refusal;
  EXPECT_EQ(proxy.count("eviction"), 1);
  const kube::Ref second = add_budget("second");
  EXPECT_EQ(block_on(client->evict(pod)).error().code, 500);

  for (const kube::Ref& budget : {first, second}) must(block_on(client->remove(budget)));
  EXPECT_TRUE(block_on(client->evict({pod.resource, pod.key, "another-uid"})).error().conflict());
  must(block_on(client->evict(pod)));
  EXPECT_TRUE(eventually([&] { return !exists(pod); }));
}

TEST_F(Client, EditsFinalizersOnlyOnWhatItSaw) {
  const auto add = [&](const ConfigMap& seen, const char* name) {
    return block_on(kube::add_finalizer(*client, ConfigMap::resource, seen.metadata, name));
  };
  const ConfigMap stale = put_config("a");
  must(add(stale, "test.dev/first"));
  EXPECT_TRUE(add(stale, "test.dev/second").error().conflict());
  must(block_on(client->remove(kube::ref(stale))));
  const ConfigMap leaving = read("a");
  EXPECT_EQ(add(leaving, "test.dev/late").error().reason, "Invalid");
  for (int i = 0; i < 2; ++i) {
    must(block_on(
        kube::remove_finalizer(*client, ConfigMap::resource, leaving.metadata, "test.dev/first")));
    EXPECT_FALSE(exists(kube::ref(stale)));
  }
}

TEST_F(Client, RecordsEventsAndCountsRepeats) {
  kube::EventRecorder events(*client, "test.dev/recorder", "one");
  TaskGroup tasks;
  tasks.spawn(events.run());
  const kube::Ref about = kube::ref(put_config("a"));
  const auto record = [&](const kube::Ref& target) {
    events.record(target,
                  {kube::Notice::Type::warning, "Failed", "Load", std::string(2000, 'x') + "\xFF"});
    block_on(events.flush());
  };
  const auto stored = [&] {
    return parsed(kubectl({"get", "events.events.k8s.io", "-o", "json"})).at("items").as_array();
  };
  for (int i = 0; i < 3; ++i) record(about);
  const json::array first = stored();
  ASSERT_EQ(first.size(), 1);
  EXPECT_EQ(first[0].at_pointer("/series/count"), 3);
  EXPECT_EQ(first[0].at("note").as_string().size(), 1024);

  must(block_on(admin->remove(
      {stored_events, {ns, std::string(kube::string_at(first[0], "/metadata/name"))}})));
  record(about);
  EXPECT_EQ(stored().at(0).at_pointer("/series/count"), 4);
  record({{"rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", false},
          {"", "system:basic-user"}});
  EXPECT_EQ(proxy.count("POST /apis/events.k8s.io/v1/namespaces/default/"), 1);
  EXPECT_EQ(events.dropped(), 0);
}

}  // namespace
}  // namespace drover::cluster
