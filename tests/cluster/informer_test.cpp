#include "kube/informer.h"

#include "kube/crd.h"
#include "tests/cluster/cluster.h"

namespace drover::cluster {
namespace {

class Informer : public ClusterTest {
 protected:
  void start() {
    tasks.spawn(configs.run());
    ASSERT_TRUE(eventually([&] { return proxy.count("watch=1") == 1; }));
  }
  api::ConfigMap put(const std::string& name, const std::string& value = "1") {
    return put_config(name, value, {{"app", "x"}});
  }
  bool saw(const std::string& change) {
    return eventually([&] { return std::ranges::contains(changes, change); });
  }
  std::size_t lists() const { return proxy.count("?limit=") - proxy.count("continue="); }

  kube::Informer<api::ConfigMap> configs{*client, {.ns = ns, .labels = "app=x"}};
  std::vector<std::string> changes;
  kube::Subscription subscription =
      configs.on_change([this](const auto& before, const auto& after) {
        changes.push_back(fmt::format("{} {}>{}", (after ? after : before)->metadata.name,
                                      before ? before->data.at("v") : "",
                                      after ? after->data.at("v") : ""));
      });
  TaskGroup tasks;
};

TEST_F(Informer, FollowsWhatItsScopeSelects) {
  for (const char* name : {"a", "b", "c"}) put(name);
  put_config("unlabelled");
  start();
  EXPECT_TRUE(configs.synced());
  put("a", std::string(500'000, '"'));
  must(block_on(admin->remove(kube::ref(*configs.get({ns, "b"})))));
  put_config("c", "2");
  ASSERT_TRUE(saw("c 1>")) << "it stopped matching";
  EXPECT_TRUE(saw("b 1>"));
  EXPECT_EQ(changes.size(), 6);
  EXPECT_EQ(configs.get({ns, "a"})->data.at("v").size(), 500'000);
}

TEST_F(Informer, TakesAFieldSelectorAcrossNamespaces) {
  kube::Informer<api::ConfigMap> named(*client, {.fields = "metadata.name=" + ns});
  TaskGroup running;
  running.spawn(named.run());
  put("other");
  put(ns);
  must(block_on(admin->create(api::ConfigMap{{.name = ns, .ns = "default"}})));
  EXPECT_TRUE(eventually([&] { return named.get({"default", ns}) != nullptr; }));
  EXPECT_EQ(named.size(), 2);
}

TEST_F(Informer, KeepsWhatItKnewThroughAnOutageAndMissesNothing) {
  put("a");
  start();
  proxy.set_down(true);
  ASSERT_TRUE(eventually([&] { return !configs.problem().empty(); }));
  put("a", "2");
  put("a", "3");
  EXPECT_EQ(configs.get({ns, "a"})->data.at("v"), "1");
  proxy.set_down(false);
  ASSERT_TRUE(saw("a 2>3"));
  EXPECT_THAT(changes, ElementsAre("a >1", "a 1>2", "a 2>3"));
  EXPECT_EQ(lists(), 1);
  EXPECT_EQ(configs.problem(), "");
}

TEST_F(Informer, RelistsAfterA410AndReportsWhatItMissed) {
  start();
  const auto vanishing = put("vanishing");
  const auto replaced = put("replaced");
  ASSERT_TRUE(saw("replaced >1"));
  proxy.set_down(true);
  ASSERT_TRUE(eventually([&] { return !configs.problem().empty(); }));
  for (const auto& old : {vanishing, replaced}) must(block_on(admin->remove(kube::ref(old))));
  put("replaced", "2");
  proxy.inject({Fault::Kind::error_event, "watch=1", 410, "Expired"});
  proxy.set_down(false);
  EXPECT_TRUE(saw("vanishing 1>") && saw("replaced 1>2"));
  EXPECT_NE(configs.get({ns, "replaced"})->metadata.uid, replaced.metadata.uid);
  EXPECT_EQ(lists(), 2);
}

TEST_F(Informer, SeesTheServerEndAWatchCleanly) {
  kube::Watch brief = must(block_on(client->watch(api::ConfigMap::resource, {ns, "none"},
                                                  put("a").metadata.resource_version, 1s)));
  const Instant start = now();
  while (const auto event = must(block_on(brief.next())))
    EXPECT_EQ(event->type, kube::WatchEvent::Type::bookmark);
  EXPECT_GE(now() - start, 900ms);
}

struct Gadget {
  static constexpr kube::Resource resource{"informer.test.dev", "v1", "Gadget", "gadgets"};

  kube::ObjectMeta metadata;
  std::optional<std::int32_t> size;
};
BOOST_DESCRIBE_STRUCT(Gadget, (), (metadata, size))

// The same kind under a looser CRD, as another project might install it.
struct LooseGadget {
  static constexpr kube::Resource resource = Gadget::resource;

  kube::ObjectMeta metadata;
  json::value size;
};
BOOST_DESCRIBE_STRUCT(LooseGadget, (), (metadata, size))

TEST_F(Informer, FollowsAKindThatComesAndGoesAndHasBadObjects) {
  kube::Informer<Gadget> gadgets(*client);
  TaskGroup running;
  running.spawn(gadgets.run());
  ASSERT_TRUE(eventually([&] { return gadgets.synced(); }));
  EXPECT_TRUE(gadgets.absent());

  must(block_on(kube::install_crd(*admin, kube::make_crd<LooseGadget>())));
  json::value deep;
  for (int i = 0; i < 400; ++i) deep = json::array(1, deep);
  must(block_on(admin->create(LooseGadget{{.name = "deep", .ns = ns}, deep})));
  must(block_on(admin->create(Gadget{{.name = "listed", .ns = ns}, 1})));
  ASSERT_TRUE(eventually([&] { return gadgets.size() == 1; }));
  must(block_on(admin->create(LooseGadget{{.name = "text", .ns = ns}, "big"})));
  must(block_on(admin->create(Gadget{{.name = "watched", .ns = ns}, 2})));
  ASSERT_TRUE(eventually([&] { return gadgets.size() == 2; }));
  EXPECT_FALSE(gadgets.absent());
  EXPECT_EQ(gadgets.unreadable().size(), 2);

  // The history of a new kind starts long after version 1, so this 410 is the server's own.
  kube::Watch too_old = must(block_on(client->watch(Gadget::resource, {}, "1", 5s)));
  EXPECT_THAT(error_of(block_on(too_old.next())), HasSubstr("410 Expired"));

  must(block_on(admin->remove({kube::crd_resource, {"", "gadgets.informer.test.dev"}})));
  EXPECT_TRUE(eventually([&] { return gadgets.absent(); }));
  EXPECT_EQ(gadgets.size(), 0);
}

}  // namespace
}  // namespace drover::cluster
