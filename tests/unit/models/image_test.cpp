#include "base/yaml.h"
#include "models/plan.h"
#include "tests/support/check.h"

namespace drover::models {
namespace {

enum class Build : std::uint8_t { plain, sleeping, several_hosts };

// A Service whose one workload and pod were made with the image "old", after an upgrade to "new".
struct Upgraded {
  explicit Upgraded(Build build) {
    service->spec.workload_template.size = build == Build::several_hosts ? 2 : 1;
    if (build == Build::sleeping) service->metadata.annotations["drover.dev/sleep"] = "true";
    seen.site.image = "old";
    *workload = planned();
    pod->metadata.annotations[revision_key] = workload->revision;
    seen.children = {workload};
    seen.pods = {pod};
    seen.site.image = "new";
  }

  Child planned() const {
    const Desired object = plan_service(seen).objects.at(0);
    return must(Child::read(object.resource,
                            {{"metadata", kube::encode(object.metadata)}, {"spec", object.spec}}));
  }

  std::shared_ptr<api::InferenceService> service = std::make_shared<api::InferenceService>(
      must(kube::decode<api::InferenceService>(must(yaml::parse(R"(
metadata: {name: chat, namespace: team, uid: service}
spec:
  replicas: 1
  modelClaims: {models: [{name: qwen}]}
  workloadTemplate:
    workerTemplate: {spec: {containers: [{name: model-runner, command: [engine]}]}})")))));
  std::shared_ptr<Child> workload = std::make_shared<Child>();
  std::shared_ptr<Pod> pod = std::make_shared<Pod>();
  ServiceSeen seen{.service = service,
                   .models =
                       [](const std::string& name) {
                         return std::make_shared<api::OpenModel>(api::OpenModel{
                             .metadata = {.name = name},
                             .spec = {.family_name = "q", .source = {.uri = "s3://bucket/m"}}});
                       },
                   .nodes = [](const auto&) { return nullptr; },
                   .has_leader_worker_set = true};
};

// A change here replaces every engine and sleeper in users' clusters when they upgrade.
TEST(Revisions, AreThoseOfEarlierReleases) {
  EXPECT_EQ(Upgraded(Build::plain).workload->revision, "bbcbcdcaa1f904c7");
  EXPECT_EQ(Upgraded(Build::sleeping).workload->revision, "e6d1763577f225c3");
  EXPECT_EQ(Upgraded(Build::several_hosts).workload->revision, "a711274639a813f5");
}

ContainerStatus unpullable(std::string_view name) {
  return {.name = std::string(name), .state = {.waiting = api::ContainerPhase{"ImagePullBackOff"}}};
}

TEST(DroversImage, AloneItChangesNoWorkload) {
  for (const Build build : {Build::plain, Build::sleeping, Build::several_hosts}) {
    const Upgraded chat(build);
    EXPECT_EQ(chat.planned().image, "old");
    EXPECT_EQ(chat.planned().edition, chat.workload->edition);
  }
}

TEST(DroversImage, IsTakenWhenThatCostsNothingOrTheOldOneFails) {
  struct Case {
    std::string_view name;
    void (*happens)(Upgraded&);
    std::string_view image;
    Build build = Build::plain;
  };
  const Case cases[] = {
      {"more replicas", [](Upgraded& it) { it.service->spec.replicas = 3; }, "old"},
      {"a restart",
       [](Upgraded& it) { it.service->metadata.annotations["drover.dev/restarted-at"] = "now"; },
       "new"},
      {"only a sleeper", [](Upgraded& it) { it.workload->replicas = 0; }, "old", Build::sleeping},
      {"pods not yet seen", [](Upgraded& it) { it.seen.pods.clear(); }, "old"},
      {"no pods",
       [](Upgraded& it) {
         it.workload->replicas = 0;
         it.seen.pods.clear();
       },
       "new"},
      {"ours cannot be pulled",
       [](Upgraded& it) {
         it.pod->status.init_container_statuses = {unpullable(workload::installer_name)};
       },
       "new"},
      {"nor for a requester",
       [](Upgraded& it) { it.pod->status.container_statuses = {unpullable("inference-server")}; },
       "new", Build::sleeping},
      {"the engine's cannot be pulled",
       [](Upgraded& it) {
         it.pod->status.init_container_statuses = {{.name = std::string(workload::installer_name)}};
         it.pod->status.container_statuses = {unpullable(workload::runner_name)};
       },
       "old"}};
  for (const Case& each : cases) {
    Upgraded chat(each.build);
    each.happens(chat);
    EXPECT_EQ(chat.planned().image, each.image) << each.name;
  }
}

TEST(DroversImage, ItsLoaderIsTheCachesUserUnlessThePodChooses) {
  Upgraded chat(Build::plain);
  const auto user = [&] {
    boost::system::error_code absent;
    const boost::json::value spec = plan_service(chat.seen).objects.at(0).spec;
    const auto* found =
        spec.find_pointer("/template/spec/initContainers/1/securityContext/runAsUser", absent);
    return found != nullptr ? *found : nullptr;
  };
  chat.seen.site.cache_user = 0;
  EXPECT_EQ(user(), nullptr) << "there is no cache";
  chat.seen.site.cache_dir = "/cache";
  EXPECT_EQ(user(), 0);
  chat.service->spec.workload_template.worker_template["spec"].as_object()["securityContext"] = {
      {"runAsNonRoot", true}};
  EXPECT_EQ(user(), nullptr);
}

}  // namespace
}  // namespace drover::models
