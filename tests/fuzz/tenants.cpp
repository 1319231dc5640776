// What tenants write on their objects: annotations, and patches for pods.
#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json.hpp>

#include "actuation/pods/direct.h"
#include "actuation/pods/marks.h"
#include "actuation/pods/merge.h"
#include "actuation/record.h"
#include "adapters/wish.h"
#include "api/adapter_record.h"
#include "base/text.h"
#include "evaluation/marks.h"
#include "evaluation/record.h"
#include "kube/json_text.h"
#include "tests/fuzz/target.h"
#include "workload/wishes.h"

namespace drover::fuzz {
namespace {

// A line for each, as KEY=VALUE.
kube::Labels annotations_in(std::string_view input) {
  kube::Labels annotations;
  for (const std::string_view line : split(input, '\n')) {
    if (const auto parts = cut(line, "=")) annotations[parts->first] = parts->second;
  }
  return annotations;
}

void workload_annotations(std::string_view input) {
  const kube::Labels annotations = annotations_in(input);
  const auto wishes = workload::Wishes::read(annotations);
  const auto passed_on = workload::Wishes::read(workload::annotations_to_pass_on(annotations));
  if (!wishes) {
    expect(!passed_on && passed_on.error() == wishes.error(), "a Service has the same objection");
    return;
  }
  expect(passed_on && passed_on->tolerations == wishes->tolerations &&
             passed_on->skips_loader == wishes->skips_loader,
         "a Service has its Playground's wishes");
  expect(!wishes->served_name.contains("::") && !wishes->served_name.starts_with('-'),
         "a served name is neither another namespace's nor a flag");
}

void adapter_annotations(std::string_view input) {
  api::ModelAdapter adapter;
  const kube::Labels given = annotations_in(input);
  adapter.metadata.annotations = adapter.spec.additional_config = given;
  adapter.spec.pod_selector = kube::LabelSelector::parse("app=chat").value();
  adapter.spec.artifact_url = kube::value_of(given, "artifactURL");
  adapter.spec.scheduler_name = kube::value_of(given, "schedulerName");
  if (const auto wish = adapters::read_wish(adapter, adapters::Scheduler::random)) {
    expect(wish->replicas_for(1) == 1 && wish->replicas != 0U, "a request needs one replica");
    expect(adapters::api_key_of(adapter).find_first_of("\r\n") == std::string_view::npos,
           "a key fits in a header");
  }
  const auto record = api::ServingRecord::of(adapter);
  if (!record) return;
  expect(api::adapter_of(record->loaded_name("a")) == "a", "a loaded name tells its adapter");
  adapter.metadata.annotations[api::serving_key] = record->text();
  expect(api::ServingRecord::of(adapter) == record, "a serving record's text reads the same");
}

void job_annotations(std::string_view input) {
  api::LMEvalJob job;
  job.metadata.uid = "u";
  job.metadata.annotations = annotations_in(input);
  if (const auto limits = evaluation::limits_of(job, {}))
    expect(limits->timeout >= Duration() && limits->retries >= 0, "no limit is negative");
  std::ignore = evaluation::needs_new_run(job);
  const auto first = evaluation::Record::of(job);
  if (!first) return;
  job.metadata.annotations[evaluation::marks::record] = first->text();
  const auto second = evaluation::Record::of(job);
  expect(second && second->text() == first->text(), "a run's record reads the same");
}

void provider_annotations(std::string_view input) {
  actuation::Pod pod;
  pod.metadata.annotations = annotations_in(input);
  const auto direct = actuation::Record::of(pod);
  pod.metadata.labels[actuation::label::launcher_config] = "a";
  const auto launcher = actuation::Record::of(pod);
  std::ignore = launcher.tenancy.server_config();
  expect(direct.tenancy.requester == launcher.tenancy.requester, "both kinds are bound alike");
  if (!launcher.is_bound) return;
  expect(launcher.tenancy.requester.text() == pod.annotation(actuation::annotation::requester),
         "a binding's text is what was read");
}

// Lists aside, and for a patch without directives.
bool shows_patch(const boost::json::object& merged, const boost::json::object& patch) {
  return std::ranges::all_of(patch, [&](const auto& entry) {
    const boost::json::value& wanted = entry.value();
    const boost::json::value* found = merged.if_contains(entry.key());
    if (found == nullptr) return wanted.is_null();
    if (wanted.is_null() || found->kind() != wanted.kind()) return false;
    if (wanted.is_object()) return shows_patch(found->get_object(), wanted.get_object());
    return wanted.is_array() || *found == wanted;
  });
}

void pod_merge(std::string_view input) {
  const auto [pod_text, patch_text] = first_line_and_rest(input);
  const auto pod = kube::parse_json(pod_text);
  const auto patch = kube::parse_json(patch_text);
  if (!pod || !patch || !pod->is_object() || !patch->is_object()) return;
  const auto merged = actuation::merge_pod(pod->get_object(), patch->get_object());
  if (!merged || boost::json::serialize(*patch).contains('$')) return;
  expect(shows_patch(*merged, patch->get_object()), "what a patch sets is set, and its nulls go");
}

constexpr std::string_view requester_pod =
    R"({"metadata":{"name":"r","namespace":"team","uid":"u","labels":{"app":"a"},)"
    R"("finalizers":["a","b"]},"spec":{"containers":[{"name":"inference-server","image":"i",)"
    R"("env":[{"name":"A","value":"1"},{"name":"B","value":"2"}],)"
    R"("ports":[{"name":"probes","containerPort":8080}],)"
    R"("readinessProbe":{"httpGet":{"path":"/ready","port":8080}},)"
    R"("resources":{"limits":{"nvidia.com/gpu":"1"}}},{"name":"side","image":"s"}],)"
    R"("volumes":[{"name":"v","emptyDir":{}}]}})";

void server_patch(std::string_view input) {
  boost::json::value requester = boost::json::parse(requester_pod);
  requester.at("metadata").as_object()["annotations"] =
      boost::json::object{{actuation::annotation::server_patch, valid_utf8(input)}};
  const auto provider =
      actuation::direct_provider(requester, {.node = "node", .gpu_uuids = {"GPU-0"}});
  if (!provider) return;
  const boost::json::value pod = provider->pod;
  expect(kube::string_at(pod, "/metadata/namespace") == "team" &&
             kube::string_at(pod, "/spec/nodeName") == "node",
         "a provider stays beside its requester");
  expect(kube::string_at(pod, "/spec/restartPolicy") == "Never" && provider->port != 0,
         "a provider has a port and is never restarted");
}

std::string with_requester(std::string_view patch) {
  return std::string(requester_pod).append("\n").append(patch);
}

}  // namespace

std::vector<Target> tenant_targets() {
  return {
      {"workload-annotations",
       workload_annotations,
       {"drover.dev/tolerations=[{key: gpu, operator: Exists, effect: NoSchedule}, "
        "{key: a, value: b, tolerationSeconds: 5}]\n"
        "drover.dev/image-pull-secrets=a, b.c\n"
        "drover.dev/token-secret=hub/token\n"
        "drover.dev/min-available=50%\n"
        "drover.dev/served-name=org/chat:v1\n",
        "drover.dev/sleep=True\n"
        "drover.dev/sleep-level=2\n"
        "drover.dev/wake-timeout=1m30s\n"
        "drover.dev/requests-per-replica=4\n"
        "drover.dev/max-unavailable=1\n"
        "llmaz.io/skip-model-loader=true\n"}},
      {"adapter-annotations",
       adapter_annotations,
       {"artifactURL=s3://bucket/key\nschedulerName=bin-pack\nrank=16\napi-key=k\n"
        "drover.dev/on-demand=false\n"
        "drover.dev/load-timeout=5m\n"
        "drover.dev/replicas=2\n"
        "drover.dev/requests-per-replica=4\n",
        R"(drover.dev/serving={"version":1,"url":"hf://a/b","swapped":true,"prefix":"m:",)"
        R"("ranks":{"0123456789":8}})"}},
      {"job-annotations",
       job_annotations,
       {"drover.dev/timeout=90m\ndrover.dev/retries=3\ndrover.dev/cancel=False\n"
        "trustyai.opendatahub.io/last-scheduled-generation=2\n",
        R"(drover.dev/evaluation-record={"job":"u","run":"7","hash":"h","datasets":"d","lost":1,)"
        R"("seconds":60,"retryAt":"2026-01-01T00:00:00Z","spoiled":1,)"
        R"("counted":"2026-01-01T00:00:00.5+01:00"})"}},
      {"provider-annotations",
       provider_annotations,
       {"dual-pods.llm-d.ai/requester=u r\n"
        "dual-pods.llm-d.ai/accelerators=GPU-0,GPU-1\n"
        "drover.dev/slept-level=2\n"
        R"(drover.dev/awake-labels={"app":"a"})",
        "dual-pods.llm-d.ai/requester=u r\n"
        "dual-pods.llm-d.ai/server-port=8000\n"
        R"(dual-pods.llm-d.ai/vllm-config={"gpu_uuids":["GPU-0"],"annotations":{"isc-name":"c"}})"
        "\n"
        R"(dual-pods.llm-d.ai/isc-routing-metadata={"labels":{"a":"b"},"annotations":{"c":"d"}})"
        "\n"
        R"(drover.dev/slept-at={"i":"2026-01-01T00:00:00Z"})"}},
      {"pod-merge",
       pod_merge,
       {with_requester(
            R"({"metadata":{"labels":{"app":null,"b":"c"},"finalizers":["c","a"]},"spec":)"
            R"({"affinity":{"a":null},"containers":[{"name":"side","args":["a"]},{"name":"n"}]}})"),
        with_requester(
            R"({"metadata":{"$deleteFromPrimitiveList/finalizers":["a"],"labels":)"
            R"({"$patch":"replace"}},"spec":{"$setElementOrder/containers":[],"containers":)"
            R"([{"name":"side","$patch":"delete"},{"name":"inference-server","env":)"
            R"([{"$patch":"replace"},{"name":"C"}]}],"volumes":[{"name":"v",)"
            R"("$retainKeys":["name","hostPath"],"hostPath":{"path":"/a"}}]}})")}},
      {"server-patch",
       server_patch,
       {"metadata:\n"
        "  namespace: team\n"
        "  labels: {app: null, model: m}\n"
        "spec:\n"
        "  nodeName: {{ .NodeName }}\n"
        "  containers:\n"
        "  - name: inference-server\n"
        "    command: [vllm, serve, --port=8000]\n"
        "    env: [{name: B, $patch: delete}, {name: C, value: '3'}]\n"
        "    ports: [{name: api, containerPort: 8000}]\n"
        "    readinessProbe: {httpGet: {path: /health, port: api}}\n"
        "    resources: {limits: {cpu: 1.5, memory: 9Gi}}\n"
        "{{- if .LocalVolume }}\n"
        "  volumes: [{name: v, $patch: delete}]\n"
        "{{- end }}\n",
        R"({"spec":{"restartPolicy":"Always","containers":[{"$patch":"replace"},)"
        R"({"name":"inference-server","readinessProbe":{"httpGet":{"port":"http"}}}]}})"}},
  };
}

}  // namespace drover::fuzz
