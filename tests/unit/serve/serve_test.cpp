#include <boost/json.hpp>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/dialect.h"
#include "engine/models.h"
#include "kube/json_text.h"
#include "serve/manifests.h"
#include "serve/progress.h"

namespace drover::serve {
namespace {

namespace json = boost::json;
using testing::HasSubstr;

constexpr std::uint64_t gib = 1ULL << 30U;

std::string source_or_error(const Result<Model>& model) {
  if (!model) return model.error().message;
  const auto& hub = model->source.model_hub;
  if (!hub) return fmt::format("{} at {}", model->name, model->source.uri);
  std::string text = fmt::format("{}@{} file={}", hub->model_id, hub->revision, hub->filename);
  for (const std::string& pattern : hub->allow_patterns) text += " +" + pattern;
  for (const std::string& pattern : hub->ignore_patterns) text += " -" + pattern;
  return fmt::format("{} bytes={}", text, model->bytes);
}

TEST(ServeModel, ReadsEveryWayToNameOne) {
  const std::pair<const char*, const char*> cases[] = {
      {"org/repo", "org/repo@main file= "},
      {"org/repo@v2/sub/a.gguf", "org/repo@v2 file=sub/a.gguf"},
      {"HF://org/repo:Q8_0", "org/repo@main"},
      {"hf.co/org/repo:Q8_0", "org/repo@main"},
      {"https://huggingface.co/org/repo/resolve/v2/a.gguf?download=true", "repo@v2 file=a.gguf"},
      {"modelscope://org/repo/a.gguf", "file= +a.gguf"},
      {"modelscope://org/repo/a-00001-of-00002.gguf", "file= +a-????\?-of-00002.gguf"},
      {"S3://bucket/x/Qwen2-0.5B/", "Qwen2-0.5B at s3://bucket/x/Qwen2-0.5B/"},
      {"gs://bucket/a-00001-of-00002.gguf", "a at gcs://"},
      {"ollama://qwen3:0.6b", "qwen3:0.6b at ollama://qwen3:0.6b"},
      {"/no such/../tiny $(one).gguf", "tiny-one at host:///tiny $(one).gguf"},
      {"qwen", "there is no file \"qwen\": give ORG/REPO"},
      {"org/repo/model.safetensors", "only a GGUF file"},
      {"org/re po", "made of letters"},
      {"s3://bucket", "a path must follow"},
      {"s3://key:secret@bucket/x", "keys belong in a Secret"},
      {"host://models", "absolute"},
      {"https://example.com/a/b.gguf", "only a Hugging Face model's"},
      {"ftp://a/b", "\"ftp\" is unknown"},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_THAT(source_or_error(parse_model(text)), HasSubstr(expected)) << text;
  }
}

TEST(ServeModel, PicksOneSetOfWeights) {
  const std::vector<ModelFile> quantised{{"m-BF16.gguf", 32},
                                         {"m-F16.gguf", 16},
                                         {"m-Q4_K_M.gguf", 4},
                                         {"Q8_0/m-Q8_0-00002-of-00002.gguf", 3},
                                         {"Q8_0/m-Q8_0-00001-of-00002.gguf", 5},
                                         {"config.json", 1}};
  const std::vector<ModelFile> twice{{"config.json", 1},
                                     {"model.safetensors", 10},
                                     {"consolidated.safetensors", 10},
                                     {"pytorch_model.bin", 10},
                                     {"onnx/model.onnx", 10}};
  const std::vector<ModelFile> also_split{
      {"m-q4_0.gguf", 4}, {"m-q4_0-00001-of-00002.gguf", 3}, {"m-q4_0-00002-of-00002.gguf", 2}};
  const std::vector<ModelFile> with_draft{{"Draft/m-Q8_0.gguf", 1}, {"m-Q8_0.gguf", 8}};
  const std::vector<ModelFile> with_originals{{"config.json", 1},
                                              {"model.safetensors", 10},
                                              {"consolidated-00001-of-00001.safetensors", 10},
                                              {"original/model.safetensors", 10}};
  struct Case {
    const char* text;
    std::vector<ModelFile> files;
    const char* expected;
  };
  const Case cases[] = {
      {"o/r", quantised, "file=m-Q4_K_M.gguf bytes=4"},
      {"o/r:f16", quantised, "file=m-F16.gguf bytes=16"},
      {"o/r:q8_0", quantised, "file= +Q8_0/m-Q8_0-00001-of-00002.gguf +Q8_0/m-Q8_0-00002"},
      {"o/r/Q8_0/m-Q8_0-00002-of-00002.gguf", quantised, "00002-of-00002.gguf bytes=8"},
      {"o/r:q4_k", quantised, "no GGUF model \"q4_k\", only Q8_0/"},
      {"o/r", {{"m.gguf", 2}, {"mmproj-F16.gguf", 1}}, "file=m.gguf bytes=2"},
      {"o/r", {{"a.gguf", 2}, {"b.gguf", 1}}, "several GGUF models: a.gguf, b.gguf"},
      {"o/r", also_split, "file=m-q4_0.gguf bytes=4"},
      {"o/r/m-q4_0-00001-of-00002.gguf", also_split, "00002-of-00002.gguf bytes=5"},
      {"o/r", {{"m-00001-of-00002.gguf", 1}}, "only 1 of the 2 parts of m"},
      {"o/r:q8_0", with_draft, "several GGUF models: Draft/m-Q8_0.gguf, m-Q8_0.gguf"},
      {"o/r", with_draft, "several GGUF models"},
      {"o/r/m-Q8_0.gguf", with_draft, "file=m-Q8_0.gguf bytes=8"},
      {"o/r", with_originals, "-consolidated-*.safetensors -original/*.safetensors bytes=10"},
      {"o/r", twice, "file= -*.bin -*.onnx -*consolidated.safetensors bytes=10"},
      {"o/r", {{"config.json", 1}, {"pytorch_model.bin", 7}}, "file= bytes=7"},
      {"o/r:q8_0", twice, "it has no GGUF file"},
      {"o/r", {{"adapter_config.json", 1}, {"adapter_model.safetensors", 1}}, "a LoRA adapter"},
      {"o/r", {{"README.md", 1}}, "neither a GGUF file"},
  };
  for (const Case& c : cases) {
    const auto chosen = choose_weights(parse_model(c.text).value(), c.files);
    EXPECT_THAT(source_or_error(chosen), HasSubstr(c.expected)) << c.text;
  }
}

api::Node node_with(int gpus, const char* gpu_memory = nullptr) {
  api::Node node{.status = {.allocatable = {{"cpu", Quantity(8)},
                                            {"memory", Quantity(32 * gib)},
                                            {"nvidia.com/gpu", Quantity(gpus)}}}};
  if (gpu_memory != nullptr) node.metadata.labels["nvidia.com/gpu.memory"] = gpu_memory;
  return node;
}

Site cluster_of(std::vector<api::Node> nodes, bool with_pool = false) {
  Site site{.known = true, .nodes = std::move(nodes)};
  if (with_pool) site.pools.emplace_back();
  return site;
}

Site machine_with(const std::string& program) {
  Site site = cluster_of({node_with(0)});
  site.has_program = [program](const std::string& name) { return name == program; };
  site.real_cores = 4;
  return site;
}

Model sized(Format format, std::uint64_t gibibytes) {
  return {
      .name = "org/m", .source = {.uri = "s3://b/m"}, .format = format, .bytes = gibibytes * gib};
}

std::string choice_or_error(const Result<Choice>& choice) {
  if (!choice) return choice.error().message;
  std::string text = choice->summary;
  for (const api::Flavor& flavor : choice->flavors) text += " " + flavor.name;
  return text + " " + choice->config.version;
}

TEST(ServeChoice, FitsTheModelToTheCluster) {
  const Model gguf = sized(Format::gguf, 4);
  const Model small = sized(Format::transformers, 15);
  const Model large = sized(Format::transformers, 60);
  const Site cpus = cluster_of({node_with(0)});
  const Site a10s = cluster_of({node_with(4, "23028")});
  const Site mixed = cluster_of({node_with(4, "23028"), node_with(1, "81559")});
  Site custom = cpus;
  custom.runtimes.push_back({.metadata = {.name = "mine"}});
  struct Case {
    Model model;
    Site site;
    Wishes wishes;
    const char* expected;
  };
  const Case cases[] = {
      {gguf, cpus, {}, "llamacpp (no GPU, CPUs 5, memory 6Gi)"},
      {gguf, cpus, {.memory = Quantity(5), .lora = true}, "memory 5)"},
      {gguf, a10s, {}, "llamacpp (GPUs 1, CPUs 2, memory 8Gi) gpu server-cuda-b"},
      {gguf, a10s, {.gpus = 0}, "no GPU"},
      {sized(Format::gguf, 40),
       cpus,
       {},
       "needs about 51Gi of memory, and the largest node has 32"},
      {sized(Format::gguf, 40), a10s, {}, "GPUs 4"},
      {small, a10s, {}, "vllm (GPUs 1, CPUs 4, memory 8Gi) gpu "},
      {small, mixed, {}, ") gpu "},
      {large, mixed, {}, "GPUs 1 or 4, CPUs 4, memory 32Gi) gpu-81559mi gpu-23028mi"},
      {large, cluster_of({node_with(2, "23028"), node_with(1, "81559")}), {}, ") gpu-81559mi "},
      {large, cluster_of({node_with(2, "23028")}), {}, "needs about 77 GiB of GPU memory"},
      {large, cluster_of({node_with(2)}), {}, "GPUs 2"},
      {large, cluster_of({node_with(0)}, true), {}, "GPUs 4"},
      {small, Site(), {}, "vllm (GPUs 1"},
      {small, cpus, {}, "vllm: its image needs an NVIDIA GPU, which no node has"},
      {small, cpus, {.gpus = 2}, "GPUs 2"},
      {small, a10s, {.engine = "tgi", .lora = true}, "tgi: it cannot load adapters"},
      {small, a10s, {.engine = "llamacpp"}, "use vllm or sglang"},
      {small, custom, {.engine = "mine"}, "mine (no GPU)"},
      {small, custom, {.engine = "yours"}, "only llamacpp, mine, ollama"},
      {sized(Format::transformers, 0), cpus, {.engine = "llamacpp"}, "llamacpp (no GPU)"},
      {gguf, machine_with("llama-server"), {.replicas = 2}, "llamacpp (no GPU, CPUs 1"},
      {gguf, machine_with("ollama"), {}, "ollama (no GPU, CPUs 2"},
      {small, machine_with("sglang"), {}, "sglang (no GPU"},
      {small, machine_with("llama-server"), {}, "`vllm` is not on the PATH"},
      {small, machine_with("llama-server"), {}, "look on the hub for m-GGUF"},
      {sized(Format::ollama, 0), cpus, {}, "ollama (no GPU)"},
  };
  for (const Case& c : cases) {
    EXPECT_THAT(choice_or_error(choose(c.model, c.site, c.wishes)), HasSubstr(c.expected));
  }
}

TEST(ServeManifests, DerivesANameThatKubernetesTakes) {
  const auto names = [](const std::string& own, const char* name = "", const char* served = "") {
    const auto naming = name_for({.name = own}, "default", name, served);
    return naming ? naming->name + " " + naming->served : naming.error().message;
  };
  EXPECT_EQ(names("Qwen/Qwen2.5-7B"), "qwen2-5-7b Qwen/Qwen2.5-7B");
  EXPECT_EQ(names("7B_"), "model-7b 7B_");
  EXPECT_EQ(names("a/b", "My.Chat"), "my-chat My.Chat");
  EXPECT_EQ(names("a/b", "chat", "Other"), "chat Other");
  EXPECT_NE(names(std::string(70, 'a') + "1").substr(0, 49),
            names(std::string(70, 'a') + "2").substr(0, 49));
  EXPECT_THAT(names("a/b", "one,two"), HasSubstr("clients cannot send"));
}

Manifests written_from(const char* ns, const Wishes& wishes, const char* uri = "s3://b/m") {
  const Model model = parse_model(uri).value();
  return manifests_for(model, choose(model, Site(), wishes).value(), {ns, "m", "m"}, wishes, {});
}

TEST(ServeManifests, ChangesOnlyWhatIsItsOwn) {
  const Manifests first = written_from("a", {.replicas = 3, .gpus = 1, .lora = true});
  json::object edited = first.playground;
  edited["spec"].as_object()["elasticConfig"] = json::object{{"maxReplicas", 5}};
  const json::value again =
      merged(written_from("a", {.gpus = 1}).playground, edited, false).value();
  EXPECT_EQ(again.at_pointer("/spec/replicas"), 3);
  EXPECT_EQ(again.at_pointer("/spec/elasticConfig/maxReplicas"), 5);
  EXPECT_EQ(kube::string_at(again, "/metadata/annotations/drover.dev~1lora"), "");

  const auto outcome = [](const json::object& wanted, const json::object& stored,
                          bool replace = false) {
    const auto next = merged(wanted, stored, replace);
    return !next ? next.error().message : *next == stored ? "kept" : "changed";
  };
  EXPECT_EQ(outcome(written_from("b", {.gpus = 1}).model, first.model), "kept");
  EXPECT_EQ(outcome(written_from("a", {.gpus = 2}).model, first.model), "changed");
  EXPECT_THAT(outcome(written_from("b", {.gpus = 2}).model, first.model), HasSubstr("namespace a"));
  const json::object other = written_from("a", {.gpus = 1}, "s3://c/m").model;
  EXPECT_THAT(outcome(other, first.model), HasSubstr("it is another model"));
  EXPECT_EQ(outcome(other, first.model, true), "changed");
  edited["metadata"].as_object().erase("annotations");
  EXPECT_THAT(outcome(first.playground, edited), HasSubstr("did not write it"));
}

json::value pod_of(std::string_view revision, std::string_view status) {
  return json::parse(fmt::format(
      R"({{"spec": {{"containers": [{{"env": [{{"name": "{}", "value": "{}"}}]}}]}}, "status": {}}})",
      revision_variable, revision, status));
}

TEST(ServeProgress, IsNotMisledByOlderPods) {
  const auto* ready = R"({"conditions": [{"type": "Ready", "status": "True"}]})";
  const auto* crashed =
      R"({"containerStatuses": [{"lastState": {"terminated": {"reason": "Error"}}}]})";
  api::Playground playground{.metadata = {.generation = 2}};
  playground.status.conditions = {{"Available", "True"},
                                  {"Progressing", "False", "EngineCrashing", "out of memory", 2}};
  const auto with = [&](const std::vector<json::value>& pods) {
    return standing_of(playground, pods, "new");
  };
  EXPECT_FALSE(with({pod_of("old", ready)}).serves);
  EXPECT_FALSE(with({pod_of("old", ready), pod_of("new", ready)}).serves);
  EXPECT_TRUE(with({pod_of("new", ready)}).serves);
  EXPECT_TRUE(with({pod_of("old", R"({"phase": "Succeeded"})"), pod_of("new", ready)}).serves);
  EXPECT_EQ(with({pod_of("old", crashed), pod_of("new", "{}")}).failure, "");
  EXPECT_EQ(with({pod_of("new", crashed)}).failure, "EngineCrashing: out of memory");
  playground.metadata.generation = 3;
  EXPECT_EQ(with({pod_of("new", crashed)}).failure, "");
}

TEST(ServeProgress, QuotesAnEngineThatIsNotYetWaitingToRunAgain) {
  api::Playground playground;
  playground.status.conditions = {{"Progressing", "False", "EngineCrashing", "it exited"}};
  for (const std::string_view field : {"state", "lastState"}) {
    const std::string status = fmt::format(
        R"({{"containerStatuses": [{{"{}": {{"terminated": {{"message": "bad magic"}}}}}}]}})",
        field);
    const std::vector pods{pod_of("new", status)};
    EXPECT_THAT(standing_of(playground, pods, "new").failure, HasSubstr("bad magic")) << field;
  }
}

TEST(ServeProgress, WaitsForAControllerThatHasNotSeenTheModel) {
  api::Playground playground;
  playground.status.conditions = {{"Progressing", "False", "AbortProcessing", "no OpenModel"}};
  EXPECT_EQ(standing_of(playground, {}, "new").failure, "");
  playground.status.conditions.front().reason = "InvalidModel";
  EXPECT_THAT(standing_of(playground, {}, "new").failure, HasSubstr("InvalidModel"));
}

TEST(BuiltInEngines, AreUnderstoodByDiscovery) {
  const auto load = engine::Dialect::common()->read("tgi_queue_size 3\ntgi_batch_current_size 2\n");
  EXPECT_EQ(load, (engine::Load{.waiting = 3, .running = 2}));
  const auto listed = engine::parse_models(R"({"data": [{"id": "a:latest", "owned_by": "library"},
      {"id": "org/b:latest", "owned_by": "org"}, {"id": "c:latest", "owned_by": "vllm"}]})");
  std::string names;
  for (const engine::Model& model : listed.value()) names += model.id + " ";
  EXPECT_EQ(names, "a a:latest c:latest org/b org/b:latest ");
}

}  // namespace
}  // namespace drover::serve
