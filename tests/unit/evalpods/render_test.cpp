#include "evaluation/pods/render.h"

#include <ranges>
#include <set>

#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "base/yaml.h"
#include "kube/json_text.h"
#include "tests/support/check.h"

namespace drover::evaluation {
namespace {

namespace json = boost::json;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const Settings strict{.gateway_url = "http://gateway:8080/"};
const Settings lenient{.allow_online = true, .allow_code = true, .gateway_url = strict.gateway_url};

// A small job, with these members of its spec in place of its own.
api::LMEvalJob job_with(std::string_view members = "") {
  json::value spec = must(yaml::parse("{model: hf, taskList: {taskNames: [arc]}}"));
  const json::value given = must(yaml::parse(fmt::format("{{{}}}", members)));
  for (const auto& [key, value] : given.as_object()) spec.as_object()[key] = value;
  return {.metadata = {.name = "demo", .ns = "team", .uid = "u1"},
          .spec = must(kube::decode<api::EvalSpec>(spec))};
}

Rendered rendered(const api::LMEvalJob& job, const Settings& settings = strict,
                  const Surroundings& seen = {}) {
  const auto made = render(job, settings, seen);
  if (!made) throw std::runtime_error(made.error().message);
  return *made;
}

json::value part(const Rendered& made, std::string_view pointer) {
  boost::system::error_code absent;
  const json::value pod = made.pod;
  const json::value* found = pod.find_pointer(pointer, absent);
  return found != nullptr ? *found : nullptr;
}

std::vector<std::string> words(const Rendered& made, const std::string& list) {
  return must(kube::decode<std::vector<std::string>>(part(made, "/spec/containers/0/" + list)));
}

std::string line(const Rendered& made, const std::string& list) {
  return fmt::to_string(fmt::join(words(made, list), " "));
}

std::string flag(const Rendered& made, std::string_view name) {
  for (const std::string& each : words(made, "command")) {
    if (each.starts_with(name)) return each.substr(name.size());
  }
  return "absent";
}

// One from a Secret reads "secret/key".
kube::Labels variables(const Rendered& made) {
  kube::Labels all;
  const json::value env = part(made, "/spec/containers/0/env");
  for (const json::value& each : env.as_array()) {
    const std::string_view secret = kube::string_at(each, "/valueFrom/secretKeyRef/name");
    const std::string value =
        secret.empty()
            ? std::string(kube::string_at(each, "/value"))
            : fmt::format("{}/{}", secret, kube::string_at(each, "/valueFrom/secretKeyRef/key"));
    EXPECT_TRUE(all.emplace(kube::string_at(each, "/name"), value).second) << each;
  }
  return all;
}

json::value volume_at(const Rendered& made, std::string_view path) {
  const json::value mounts = part(made, "/spec/containers/0/volumeMounts");
  const json::value volumes = part(made, "/spec/volumes");
  for (const json::value& mount : mounts.as_array()) {
    for (const json::value& volume : volumes.as_array()) {
      if (kube::string_at(mount, "/mountPath") == path && volume.at("name") == mount.at("name"))
        return volume;
    }
  }
  return nullptr;
}

std::string claim_at(const Rendered& made, std::string_view folder) {
  return std::string(kube::string_at(volume_at(made, fmt::format("/opt/app-root/src/{}", folder)),
                                     "/persistentVolumeClaim/claimName"));
}

std::string bucket(std::string_view more) {
  return fmt::format(
      "offline: {{storage: {{s3: {{accessKeyId: {{name: s, key: id}}, secretAccessKey: {{name: s, "
      "key: key}}, bucket: {{name: s, key: b}}, region: {{name: s, key: r}}, endpoint: {{name: s, "
      "key: e}}, {}}}}}}}",
      more);
}

std::string registry(std::string_view more) {
  return fmt::format("outputs: {{oci: {{registry: {{name: s, key: r}}, repository: a/b, {}}}}}",
                     more);
}

std::string from_git(std::string_view more) {
  return fmt::format(
      "taskList: {{taskNames: [t], customTasks: {{source: {{git: {{url: 'https://h/r', {}}}}}}}}}",
      more);
}

std::string with_recipe(std::string_view recipe, std::string_view custom = "") {
  return fmt::format("taskList: {{taskRecipes: [{{{}}}], custom: {{{}}}}}", recipe, custom);
}

TEST(EvalCheck, NamesTheFieldThatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"model: ''", "model:"},
      {"taskList: {}", "give taskNames or taskRecipes"},
      {"taskList: {taskNames: [--help]}", "not a task's name"},
      {"taskList: {taskNames: ['a,b']}", "not a task's name"},
      {"taskList: {taskNames: ['..']}", "file or a folder"},
      {"taskList: {taskNames: [hf_home]}", "file or a folder"},
      {"taskList: {taskNames: [mine.yaml]}", "file or a folder"},
      {"modelArgs: [{name: pretrained}]", "\"pretrained\" has no value"},
      {"modelArgs: [{name: a, value: 'x,trust_remote_code=1'}]", "the value of \"a\""},
      {"modelArgs: [{name: --device, value: x}]", "is not a name"},
      {"genArgs: [{name: a, value: 'b=c'}]", "genArgs"},
      {"modelArgs: [{name: base_url, value: 'host/v1'}]", "base_url must be"},
      {"model: local-completions", "give `model`"},
      {"model: local-completions, modelArgs: [{name: model, value: 'a::'}]", "NAMESPACE::NAME"},
      {"numFewShot: -1", "numFewShot"},
      {"limit: '0'", "limit"},
      {"limit: '1e3'", "limit"},
      {"batchSize: 'auto:'", "batchSize"},
      {"batchSize: '-1'", "batchSize"},
      {"chatTemplate: {enabled: true, name: -x}", "chatTemplate.name"},
      {R"(systemInstruction: "a\0b")", "zero byte"},
      {"systemInstruction: " + std::string(130'000, 'x'), "--system_instruction\" is longer"},
      {"outputs: {pvcManaged: {}}", "pvcManaged.size"},
      {"outputs: {pvcManaged: {size: 5GB}}", "\"5GB\" is not a size"},
      {"outputs: {pvcManaged: {size: -1Gi}}", "pvcManaged.size"},
      {"outputs: {pvcName: My_Claim}", "outputs.pvcName"},
      {registry(""), "either username with password"},
      {registry("username: {name: s, key: u}"), "either username with password"},
      {registry("username: {name: s, key: u}, password: {name: s, key: p}, dockerConfigJson: "
                "{name: s, key: d}"),
       "either username with password"},
      {registry("dockerConfigJson: {key: d}"), "dockerConfigJson.name"},
      {bucket("path: a/.."), "s3.path"},
      {bucket("path: ./a"), "s3.path"},
      {bucket("path: a, caBundle: {name: ca, key: ../../x}"), "caBundle.key"},
      {from_git("branch: --upload-pack"), "git.branch"},
      {from_git("commit: abc"), "git.commit"},
      {from_git("path: tasks/.."), "git.path"},
      {"taskList: {taskNames: [t], customTasks: {source: {git: {branch: b}}}}", "git.url"},
      {with_recipe("card: {}"), "taskRecipes[0].card: give a name"},
      {with_recipe("card: {custom: '{}'}"), "has no \"loader\""},
      {with_recipe("card: {custom: '{'}"), "must be a JSON object"},
      {with_recipe("card: {name: c}, template: {ref: t}"), "custom.templates has no \"t\""},
      {with_recipe("card: {name: c}, template: {name: -t}"), "not a name in Unitxt's catalog"},
      {with_recipe("card: {name: c}, format: 'f,card=other'"), "format"},
      {with_recipe("card: {name: c}, metrics: [{name: 'm],card=x['}]"), "metrics"},
      {with_recipe("card: {name: c}, template: {ref: t}",
                   R"(templates: [{name: t, value: '{"input_format": ""}'}])"),
       "has no \"output_format\""},
      {with_recipe("card: {name: c}, task: {ref: t}",
                   R"(tasks: [{name: t, value: '{"__type__": "x", "input_fields": {}}'}])"),
       "must be \"task\""},
      {with_recipe("card: {name: c}", "metrics: [{name: ../m, value: x}]"), "joined by dots"},
      {with_recipe("card: {name: c}", "metrics: [{name: 'a|b', value: x}]"), "joined by dots"},
      {with_recipe("card: {name: c}", "tasks: [{name: a, value: x}, {name: a, value: x}]"),
       "two are"},
      {"pod: {container: {env: [{name: HF_HUB_OFFLINE=0}]}}", "not a variable's name"},
      {"pod: {container: {env: [{name: A, value: 1}]}}", "put it in quotes"},
      {"pod: {container: {resources: {limits: {cpu: lots}}}}", "limits"},
      {"pod: {container: {volumeMounts: [{name: v, mountPath: /v}]}}", "no volume \"v\""},
      {"pod: {volumes: [{name: shared}]}", "\"shared\" is taken"},
      {"pod: {volumes: [{name: v}], container: {volumeMounts: [{name: v, mountPath: "
       "//drover/bin/}]}}",
       "\"/drover/bin\" is taken"},
      {"outputs: {pvcName: c}, pod: {volumes: [{name: v}], container: {volumeMounts: [{name: v, "
       "mountPath: /opt/app-root/src/output/}]}}",
       "is taken"},
      {"pod: {sideCars: [{name: main, image: i}]}", "\"main\" is taken"},
      {"pod: {sideCars: [{name: s, image: i, volumeMounts: [{name: v, mountPath: /v}]}]}",
       "no volume \"v\""},
  };
  for (const auto& [spec, message] : cases) {
    const auto verdict = check(job_with(spec), lenient);
    ASSERT_FALSE(verdict) << spec;
    EXPECT_EQ(verdict.error().reason, "InvalidSpec") << spec;
    EXPECT_THAT(verdict.error().message, HasSubstr(message));
  }
}

TEST(EvalCheck, ReadsOurAnnotations) {
  for (const auto& [key, value] :
       kube::Labels{{"drover.dev/resume", "no"}, {"drover.dev/datasets", "good, Bad_Name"}}) {
    api::LMEvalJob job = job_with();
    job.metadata.annotations[key] = value;
    EXPECT_THAT(check(job, strict).error_or(Objection()).message, HasSubstr(key));
  }
}

TEST(EvalCheck, RefusesWhatCannotWorkWithoutAPermission) {
  const std::string trusting = "modelArgs: [{name: trust_remote_code, value: 'True'}]";
  const struct {
    std::string spec;
    const Settings& settings;
    std::string message;
  } cases[] = {
      {trusting, lenient, "allowCodeExecution, which the job does not set"},
      {trusting + ", allowCodeExecution: true", strict, "which this cluster refuses"},
      {trusting + ", allowCodeExecution: true", lenient, ""},
      {"genArgs: [{name: trust_remote_code, value: '1'}]", strict, "allowCodeExecution"},
      {"modelArgs: [{name: trust_remote_code, value: 'False'}]", strict, ""},
      {from_git("") + ", allowCodeExecution: true", lenient, "allowOnline"},
      {from_git("") + ", allowOnline: true", lenient, "allowCodeExecution"},
      {from_git("") + ", allowOnline: true, allowCodeExecution: true", lenient, ""},
  };
  for (const auto& [spec, settings, message] : cases) {
    const Objection found = check(job_with(spec), settings).error_or(Objection());
    EXPECT_EQ(found.reason, message.empty() ? "" : "PermissionRefused") << spec;
    EXPECT_THAT(found.message, HasSubstr(message));
  }
}

TEST(EvalPod, PassesEveryOptionInOrder) {
  const Rendered made = rendered(
      job_with(
          "modelArgs: [{name: pretrained, value: a/b}, {name: dtype, value: float}], taskList: "
          "{taskNames: [x, z], taskRecipes: [{card: {name: cards.c}}]}, numFewShot: 0, limit: "
          "'.5', genArgs: [{name: top_p, value: '1'}], logSamples: true, batchSize: '4', "
          "systemInstruction: '--say $(OPENAI_API_KEY)', chatTemplate: {enabled: true, name: "
          "t}, allowCodeExecution: true"),
      lenient);
  EXPECT_EQ(line(made, "args"),
            "python -m lm_eval --output_path /opt/app-root/src/output --model hf --model_args "
            "pretrained=a/b,dtype=float --tasks x,z,tr_0 --include_path /opt/app-root/src/my_tasks "
            "--num_fewshot 0 --limit .5 --gen_kwargs top_p=1 --log_samples --batch_size 4 "
            "--system_instruction=--say $$(OPENAI_API_KEY) --apply_chat_template=t "
            "--confirm_run_unsafe_code");
  EXPECT_THAT(line(made, "command"),
              EndsWith("--detect-device --allow-code --task-recipe=card=cards.c --"));
}

TEST(EvalPod, CapsTheBatchSize) {
  const std::pair<std::string, std::string> cases[] = {{"", "1"},
                                                       {"0", "1"},
                                                       {"25", "24"},
                                                       {"99999999999999999999", "24"},
                                                       {"auto", "auto"},
                                                       {"auto:0", "auto:24"},
                                                       {"auto:50", "auto:50"}};
  for (const auto& [asked, given] : cases)
    EXPECT_EQ(words(rendered(job_with("batchSize: '" + asked + "'")), "args").back(), given);
}

TEST(EvalPod, SpellsRecipes) {
  const Rendered made = rendered(job_with(with_recipe(
      R"x(card: {name: unused, custom: '{"loader": "$(A)"}'}, template: {name: templates.t, ref: no_such},
         systemPrompt: {ref: a.b}, metrics: [{ref: m}, {name: 'metrics.f1[average=macro,x=1]'}],
         format: formats.f, loaderLimit: 3, numDemos: 1, demosPoolSize: 2)x",
      R"(systemPrompts: [{name: a.b, value: 'Say "x|y"'}], metrics: [{name: m, value: '{"__type__": "m"}'}])")));
  const std::vector<std::string> command = words(made, "command");
  EXPECT_THAT(std::vector(command.end() - 5, command.end()),
              ElementsAre(R"x(--custom-artifact=card|custom_0|{"loader": "$$(A)"})x",
                          "--task-recipe=card=cards.custom_0,template=templates.t,system_prompt="
                          "system_prompts.a.b,metrics=[metrics.m,metrics.f1[average=macro,x=1]],"
                          "format=formats.f,loader_limit=3,num_demos=1,demos_pool_size=2",
                          R"(--custom-artifact=system_prompt|a.b|Say "x|y")",
                          R"(--custom-artifact=metric|m|{"__type__": "m"})", "--"));
}

TEST(EvalPod, GrantsOnlyWhatBothTheJobAndTheClusterDo) {
  const std::string env =
      "pod: {container: {env: [{name: HF_HUB_OFFLINE, value: '0'}, {name: HF_ALLOW_CODE_EVAL, "
      "valueFrom: {secretKeyRef: {name: s, key: k}}}, {name: UNITXT_USE_ONLY_LOCAL_CATALOGS, "
      "value: "
      "'False'}, {name: PYTHONPATH, value: /v}, {name: A, value: a}, {name: A, value: "
      "$(HF_HOME)}]}}";
  const api::LMEvalJob asking = job_with(env + ", allowOnline: true, allowCodeExecution: true");
  for (const Rendered& made : {rendered(asking, strict), rendered(job_with(env), lenient)}) {
    const kube::Labels seen = variables(made);
    EXPECT_EQ(seen.at("HF_HUB_OFFLINE"), "1");
    EXPECT_EQ(seen.at("HF_ALLOW_CODE_EVAL"), "0");
    EXPECT_EQ(seen.at("UNITXT_ALLOW_UNVERIFIED_CODE"), "False");
    EXPECT_EQ(seen.at("UNITXT_USE_ONLY_LOCAL_CATALOGS"), "True");
    EXPECT_EQ(seen.at("A"), "$(HF_HOME)");
    EXPECT_FALSE(seen.contains("PYTHONPATH"));
    EXPECT_EQ(made.ignored.size(), 4);
    EXPECT_THAT(line(made, "command"), Not(HasSubstr("--allow")));
    EXPECT_THAT(line(made, "args"), Not(HasSubstr("unsafe")));
  }
  EXPECT_THAT(rendered(asking, strict).refused, ElementsAre("allowOnline", "allowCodeExecution"));

  const Rendered granted = rendered(asking, lenient);
  EXPECT_THAT(granted.refused, IsEmpty());
  EXPECT_FALSE(variables(granted).contains("HF_HUB_OFFLINE"));
  EXPECT_EQ(variables(granted).at("HF_ALLOW_CODE_EVAL"), "1");
  EXPECT_EQ(variables(granted).at("PYTHONPATH"), "/v");
  EXPECT_THAT(line(granted, "command"), HasSubstr("--allow-online --allow-code"));
}

api::LMEvalJob local_job(const std::vector<api::EvalArg>& args) {
  api::LMEvalJob job = job_with("model: local-completions");
  job.spec.model_args = args;
  return job;
}

TEST(EvalPod, ReachesAServedModelThroughTheGateway) {
  const std::string gateway = "base_url=http://gateway:8080/v1/completions";
  const std::string usual = "model=team::q," + gateway + ",num_concurrent=8,tokenizer_backend=none";
  const api::EvalArg model{"model", "q"};
  const std::pair<std::vector<api::EvalArg>, std::string> cases[] = {
      {{model}, usual},
      {{model, {"base_url", "http://chat-lb:8080/v1/completions"}}, usual},
      {{model, {"base_url", "http://chat-lb.team.svc.cluster.local:8080/v1/completions"}}, usual},
      {{model, {"base_url", "http://chat-lb.other/v1"}},
       "model=q,base_url=http://chat-lb.other/v1"},
      {{model, {"base_url", "http://chat-lb.team.com/"}},
       "model=q,base_url=http://chat-lb.team.com/"},
      {{model, {"base_url", "http://foreign-lb/v1"}}, "model=q,base_url=http://foreign-lb/v1"},
      {{{"model", "b::q"}, {"num_concurrent", "2"}, {"tokenizer", "t"}},
       "model=b::q," + gateway + ",num_concurrent=2,tokenizer=t"},
      {{model, {"tokenizer_backend", "huggingface"}},
       "model=team::q," + gateway + ",tokenizer_backend=huggingface,num_concurrent=8,tokenizer=q"},
  };
  for (const auto& [args, given] : cases)
    EXPECT_EQ(words(rendered(local_job(args), strict, {.playgrounds = {"chat"}}), "args").at(8),
              given);

  api::LMEvalJob chat = local_job({model});
  chat.spec.model = "local-chat-completions";
  EXPECT_THAT(line(rendered(chat), "args"), HasSubstr("8080/v1/chat/completions,"));
  EXPECT_THAT(line(rendered(chat), "args"), EndsWith("--apply_chat_template"));
  EXPECT_EQ(flag(rendered(chat), "--detect-device"), "absent");
  EXPECT_EQ(check(chat, {}).error_or(Objection()).reason, "NoGateway");
}

TEST(EvalPod, NeverGivesOneModelTheAnswersOfAnother) {
  const auto key = [](std::string_view spec, std::string identity = "", std::string image = "i") {
    return flag(rendered(job_with(spec), {.image = std::move(image)},
                         {.model_identity = std::move(identity), .resume_claim = "c"}),
                "--cache-key=");
  };
  const std::set<std::string> different{key(""),
                                        key("", "new weights"),
                                        key("", "", "other"),
                                        key("model: textsynth"),
                                        key("modelArgs: [{name: pretrained, value: b}]"),
                                        key("offline: {storage: {pvcName: weights}}"),
                                        key("pod: {sideCars: [{name: server, image: i}]}")};
  EXPECT_EQ(different.size(), 7);
  EXPECT_TRUE(key("").starts_with("u1-"));
  EXPECT_EQ(key("suspend: true, limit: '5', modelArgs: [{name: num_concurrent, value: '2'}]"),
            key(""));
}

TEST(EvalPod, RunsAgainForAnyEditButSuspension) {
  api::LMEvalJob with_data = job_with();
  with_data.metadata.annotations["drover.dev/datasets"] = "sums";
  EXPECT_EQ(spec_hash(job_with("suspend: true")), spec_hash(job_with()));
  EXPECT_NE(spec_hash(job_with("limit: '1'")), spec_hash(job_with()));
  EXPECT_NE(spec_hash(with_data), spec_hash(job_with()));
  EXPECT_EQ(flag(rendered(with_data), "--run="), "u1-" + spec_hash(with_data));
  EXPECT_EQ(
      kube::string_at(volume_at(rendered(with_data), flag(rendered(with_data), "--datasets=")),
                      "/projected/sources/0/configMap/name"),
      "sums");
}

TEST(EvalPod, KeepsFilesWhereTheJobSays) {
  const Rendered managed = rendered(job_with("outputs: {pvcName: x, pvcManaged: {size: 1Gi}}"));
  EXPECT_EQ(claim_at(managed, "output"), "demo-pvc");
  const json::value claim = managed.claim.value_or(json::object());
  EXPECT_EQ(kube::string_at(claim, "/spec/resources/requests/storage"), "1Gi");
  EXPECT_EQ(kube::string_at(claim, "/metadata/ownerReferences/0/uid"), "u1");
  EXPECT_EQ(flag(managed, "--cache-path="), "/opt/app-root/src/output/.cache");

  const Rendered shared =
      rendered(job_with("outputs: {pvcName: c}, offline: {storage: {pvcName: c}}"));
  EXPECT_EQ(claim_at(shared, "hf_home"), "c");
  EXPECT_EQ(volume_at(shared, "/opt/app-root/src/hf_home"),
            volume_at(shared, "/opt/app-root/src/output"));

  api::LMEvalJob plain = job_with();
  EXPECT_FALSE(rendered(plain).resumes);
  EXPECT_EQ(claim_at(rendered(plain, strict, {.resume_claim = "r"}), "answers"), "r");
  plain.metadata.annotations["drover.dev/resume"] = "false";
  EXPECT_FALSE(wants_resume_claim(plain));
  EXPECT_EQ(flag(rendered(plain, strict, {.resume_claim = "r"}), "--cache"), "absent");

  const Rendered own = rendered(job_with(
      "pod: {volumes: [{name: outputs, configMap: {name: t}}], container: {volumeMounts: [{name: "
      "outputs, mountPath: /opt/app-root/src/my_tasks}]}}"));
  EXPECT_TRUE(volume_at(own, "/opt/app-root/src/my_tasks").as_object().contains("configMap"));
}

TEST(EvalPod, PullsWithTheJobsSecrets) {
  api::LMEvalJob job = job_with("limit: '1'");
  job.metadata.annotations["drover.dev/image-pull-secrets"] = "a, b";
  EXPECT_EQ(json::serialize(part(rendered(job), "/spec/imagePullSecrets")),
            R"([{"name":"a"},{"name":"b"}])");
}

TEST(EvalPod, CanWriteToItsClaimsWithoutRoot) {
  const api::LMEvalJob job = job_with("outputs: {pvcName: c}");
  const std::string user = "/spec/initContainers/0/securityContext/runAsUser";
  EXPECT_EQ(part(rendered(job), "/spec/securityContext/fsGroup"), 65532);
  EXPECT_EQ(part(rendered(job), user), 65532);
  const Rendered on_openshift = rendered(job, strict, {.namespace_assigns_groups = true});
  EXPECT_EQ(part(on_openshift, "/spec/securityContext/runAsNonRoot"), true);
  EXPECT_EQ(part(on_openshift, "/spec/securityContext/fsGroup"), nullptr);
  EXPECT_EQ(part(on_openshift, user), nullptr);
  const Rendered own =
      rendered(job_with("outputs: {pvcName: c}, pod: {securityContext: {runAsUser: 7}}"));
  EXPECT_EQ(json::serialize(part(own, "/spec/securityContext")), R"({"runAsUser":7})");
  EXPECT_EQ(part(own, user), nullptr);
}

TEST(EvalPod, EndsThoughItHasSidecars) {
  EXPECT_EQ(part(rendered(job_with()), "/spec/automountServiceAccountToken"), false);
  const Rendered made = rendered(
      job_with("pod: {sideCars: [{name: s, image: i}], container: {resources: {limits: {cpu: 2, "
               "nvidia.com/gpu: 1}}}}"));
  EXPECT_EQ(part(made, "/spec/containers").as_array().size(), 1);
  EXPECT_EQ(part(made, "/spec/initContainers/1/restartPolicy"), "Always");
  EXPECT_EQ(json::serialize(part(made, "/spec/initContainers/0/resources")),
            R"({"limits":{"cpu":"2"}})");
  EXPECT_EQ(part(made, "/spec/automountServiceAccountToken"), nullptr);
}

TEST(EvalPod, GetsItsBucketAndRegistryFromSecrets) {
  const Rendered made = rendered(
      job_with(bucket("path: p, verifySSL: false, caBundle: {name: ca, key: c.pem}") + ", " +
               registry("dockerConfigJson: {name: login, key: .dockerconfigjson}")));
  const kube::Labels seen = variables(made);
  EXPECT_TRUE(kube::has_labels(seen, {{"AWS_SECRET_ACCESS_KEY", "s/key"},
                                      {"AWS_S3_ENDPOINT", "s/e"},
                                      {"S3_VERIFY_SSL", "false"},
                                      {"AWS_CA_BUNDLE", "/etc/certificates/s3/c.pem"},
                                      {"OCI_REGISTRY", "s/r"},
                                      {"OCI_TAG", "demo"},
                                      {"OCI_VERIFY_SSL", "true"},
                                      {"OCI_DOCKER_CONFIG", "/etc/oci/config.json"}}));
  EXPECT_EQ(kube::string_at(volume_at(made, "/etc/oci"), "/secret/items/0/key"),
            ".dockerconfigjson");
  const json::value authorities = volume_at(made, "/etc/certificates/s3");
  EXPECT_EQ(kube::string_at(authorities, "/projected/sources/0/secret/name"), "ca");
  EXPECT_EQ(kube::string_at(authorities, "/projected/sources/1/configMap/name"), "ca");
  EXPECT_THAT(line(made, "command"), HasSubstr("--download-assets-s3 --upload-to-oci"));
}

TEST(EvalPod, TrustsTheClustersAuthoritiesForHttps) {
  Surroundings seen;
  seen.ca_config_maps["odh-trusted-ca-bundle"] = {{"ca-bundle.crt", "A"},
                                                  {"odh-ca-bundle.crt", "\n"}};
  seen.ca_config_maps["openshift-service-ca.crt"] = {{"service-ca.crt", "B\n"}};
  const api::EvalArg secure{"base_url", "https://h/v1/completions"};
  const Rendered made = rendered(local_job({secure}), strict, seen);
  const json::value map = made.ca_config_map.value_or(json::object());
  EXPECT_EQ(kube::string_at(map, "/data/merged-ca-bundle.crt"), "A\nB\n");
  EXPECT_EQ(
      kube::string_at(volume_at(made, variables(made).at("REQUESTS_CA_BUNDLE")), "/configMap/name"),
      "demo-ca-bundle");
  EXPECT_FALSE(rendered(local_job({secure})).ca_config_map);
  EXPECT_FALSE(
      rendered(local_job({secure, {"verify_certificate", "False"}}), strict, seen).ca_config_map);
  EXPECT_FALSE(rendered(local_job({{"base_url", "http://h"}}), strict, seen).ca_config_map);
  EXPECT_TRUE(
      rendered(local_job({{"model", "q"}}), {.gateway_url = "https://g"}, seen).ca_config_map);
}

TEST(EvalPod, IsNotTakenForAnotherControllersPod) {
  api::LMEvalJob job = job_with();
  job.metadata.labels = {{"team", "a"},
                         {"app", "chat"},
                         {"app.kubernetes.io/name", "other"},
                         {"app.kubernetes.io/component", "launcher"},
                         {"kueue.x-k8s.io/queue-name", "q"},
                         {"drover.dev/serves", "chat"},
                         {"llmaz.io/model-name", "q"},
                         {"adapter.model.aibrix.ai/name", "x"}};
  job.metadata.annotations = {{"sidecar.istio.io/inject", "false"},
                              {"drover.dev/timeout", "1h"},
                              {"dual-pods.llm-d.ai/server-patch", "{}"}};
  const Rendered made =
      rendered(job, strict,
               {.engine_selectors = {must(kube::LabelSelector::parse("app=chat")),
                                     must(kube::LabelSelector::parse("team=a,tier=engine"))}});
  const auto metadata = must(kube::decode<kube::ObjectMeta>(part(made, "/metadata")));
  EXPECT_EQ(metadata.labels, (kube::Labels{{"app.kubernetes.io/name", "ta-lmes"}, {"team", "a"}}));
  EXPECT_THAT(std::views::keys(metadata.annotations) | std::ranges::to<std::vector>(),
              ElementsAre(spec_hash_annotation, "sidecar.istio.io/inject"));
  EXPECT_THAT(made.ignored, Contains(HasSubstr("the label app would make")));
}

TEST(EvalPod, NamesChildrenOfLongAndDottedJobs) {
  std::set<std::string> names;
  for (const std::size_t dot : {238U, 239U, 240U, 250U}) {
    api::LMEvalJob job =
        job_with(registry("username: {name: s, key: u}, password: {name: s, key: p}"));
    job.metadata.name = std::string(253, 'a').replace(dot, 1, ".");
    const std::string name = child_name(job, "pvc");
    EXPECT_LE(name.size(), 253);
    EXPECT_THAT(name, Not(HasSubstr(".-")));
    EXPECT_LE(variables(rendered(job)).at("OCI_TAG").size(), 128);
    names.insert(name);
  }
  EXPECT_EQ(names.size(), 4);
}

TEST(EvalSettings, FollowTrustyAisConfigMaps) {
  const kube::Labels config{
      {"lmes-pod-image", "mine"},       {"lmes-image-pull-policy", "Sometimes"},
      {"lmes-default-batch-size", "8"}, {"lmes-max-batch-size", "0"},
      {"lmes-allow-online", "True\n"},  {"lmes-allow-code-execution", "maybe"}};
  Settings settings{.allow_code = true};
  EXPECT_THAT(settings.apply({.operator_config = &config}),
              ElementsAre(HasSubstr("lmes-image-pull-policy"), HasSubstr("lmes-max-batch-size"),
                          HasSubstr("\"maybe\" for lmes-allow-code-execution")));
  EXPECT_EQ(settings, (Settings{.image = "mine", .default_batch_size = 8, .allow_online = true}));

  const kube::Labels dsc{{"eval.lmeval.permitCodeExecution", "true"}};
  std::ignore = settings.apply({&config, &dsc, "related"});
  EXPECT_EQ(settings, (Settings{.image = "related", .default_batch_size = 8, .allow_code = true}));
}

TEST(EvalJob, IsCachedWithoutItsResults) {
  api::LMEvalJob job{.status = {.results = std::string(100'000, 'x')}};
  job.slim();
  EXPECT_LT(job.status.results.capacity(), 100);
}

}  // namespace
}  // namespace drover::evaluation
