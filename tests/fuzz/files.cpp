// The files that users write or download.
#include <fcntl.h>

#include <boost/json/serialize.hpp>

#include "agents/dataset/dataset.h"
#include "agents/dataset/keys.h"
#include "agents/driver/permissions.h"
#include "agents/driver/registry.h"
#include "agents/driver/unitxt.h"
#include "agents/llama/gguf.h"
#include "artifacts/archive.h"
#include "base/text.h"
#include "base/yaml.h"
#include "capacity/offline/manifests.h"
#include "capacity/offline/quick_yaml.h"
#include "capacity/planner/catalog.h"
#include "discovery/endpoints_file.h"
#include "discovery/router_config.h"
#include "engine/peft.h"
#include "gateway/keys.h"
#include "kube/kubeconfig.h"
#include "replay/trace.h"
#include "tests/fuzz/target.h"

namespace drover::fuzz {
namespace {

constexpr std::size_t tar_block = 512;

void yaml_text(std::string_view input) {
  const auto value = yaml::parse(input);
  if (value) expect(yaml::parse(yaml::format(*value)) == *value, "what we write reads the same");
  bool has_items = false;
  const auto quick =
      capacity::read_quick_yaml(input, [&](auto&, const auto&) { return has_items = true; });
  if (quick && !has_items) expect(value == *quick, "the quick reader agrees with the full one");
}

void manifests(std::string_view input) {
  capacity::Manifests all;
  std::ignore = all.add(capacity::Source("input", std::string(input)));
}

void credentials(std::string_view input) {
  kube::Kubeconfig config;
  std::ignore = config.add(input, "config");  // Selecting would open the files that it names.
  std::vector<std::string> problems;
  std::ignore = gateway::KeyRing::parse({{"entry", std::string(input)}}, problems);
  std::ignore = driver::docker_login(input, "host");
}

void own_data(std::string_view input) {
  for (const char* name : {"a.csv", "a.jsonl"}) {
    for (const dataset::Row& row :
         dataset::read_rows(name, input, {}).value_or(std::vector<dataset::Row>()))
      expect(!row.answers.empty(), "every prompt has an answer");
  }
}

// A bar parts the keys, and each one's first line is its name.
void dataset_keys(std::string_view input) {
  dataset::Keys keys;
  for (const std::string_view entry : split(input, '|')) keys.emplace(first_line_and_rest(entry));
  for (dataset::Dataset& read : dataset::unpack(keys).value_or(std::vector<dataset::Dataset>())) {
    read.task = "task";
    const auto again = dataset::unpack(dataset::pack(read).value().front());
    expect(again && again->front().rows == read.rows, "what is packed unpacks the same");
  }
}

void task_file(std::string_view input) {
  const std::string task =
      boost::json::serialize(yaml::parse(without_bom(input)).value_or(nullptr));
  if (task.contains("include") && task.contains('/')) return;  // It would open that file.
  driver::HarnessCommand command({"lm_eval"});
  if (!driver::forbid_code(command, scratch_files({{"a.yaml", "include: b"}, {"b", input}})))
    return;
  expect(input == driver::unitxt_include ||
             (!input.contains("!function") && !task.contains(R"("trust_remote_code":true)")),
         "no task that runs code passes");
}

void unpack_file(std::string_view input) {
  const std::filesystem::path root = scratch_folder() / "files";
  std::filesystem::remove_all(root);
  const Fd parent(::open(scratch_folder().c_str(), O_RDONLY | O_CLOEXEC));
  const Fd file(::open(scratch_file(input).c_str(), O_RDONLY | O_CLOEXEC));
  auto folder = artifacts::Folder::make(parent.get(), "files").value();
  artifacts::Unpacking into(folder, 1U << 20U, {});
  std::ignore = artifacts::unpack(file.get(), "input", into);
  const std::filesystem::directory_iterator entries(scratch_folder());
  expect(std::ranges::distance(entries) == 2, "nothing lands beside the folder");
}

// Gives each header its checksum, which a mutation would otherwise break.
void tar_file(std::string_view input) {
  std::string tar(input);
  for (std::size_t at = 0; at + tar_block <= tar.size(); at += tar_block) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    unsigned sum = 0;
    for (const char byte : tar.substr(at, tar_block)) sum += static_cast<unsigned char>(byte);
    tar.replace(at + 148, 7, fmt::format("{:06o}{}", sum, '\0'));
  }
  unpack_file(tar);
}

std::string tar_entry(std::string_view name, char type, std::string_view content) {
  std::string entry(2 * tar_block, '\0');
  entry.replace(0, name.size(), name);
  entry.replace(124, 11, fmt::format("{:011o}", content.size()));
  entry[156] = type;
  entry.replace(257, 5, "ustar");
  return entry.replace(tar_block, content.size(), content);
}

void weights(std::string_view input) {
  const std::filesystem::path file = scratch_file(input);
  std::ignore = agents::llama::read_gguf(agents::llama::InputFile::open(file).value());
  std::ignore = engine::read_safetensors_index(file);
  std::ignore = engine::parse_peft_config(input);
}

std::string safetensors(std::string_view index) {
  std::string file(8, '\0');
  file[0] = static_cast<char>(index.size());
  return file.append(index).append(8, '\0');
}

}  // namespace

std::vector<Target> file_targets() {
  return {
      {"yaml",
       yaml_text,
       {"a: &x [1, 'b', {c: null}]\nd:\n  - e: \"f\\n\" # g\n    h: |-\n      i\nj: *x\nk: "
        "1.5e3\nl: yes\n"}},
      {"manifests",
       manifests,
       {"kind: Pod\napiVersion: v1\nmetadata: {name: a}\nspec:\n  nodeSelector: {a: b}\n  "
        "containers:\n"
        "  - name: c\n    resources: {requests: {cpu: 1}}\n---\nkind: List\nitems:\n- kind: Node\n",
        R"({"kind":"List","items":[{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"a"},)"
        R"("spec":{"replicas":2,"template":{"spec":{"containers":[{"name":"c"}]}}}}]})"}},
      {"catalog",
       survives([](std::string_view input) { return capacity::read_catalog(scratch_file(input)); }),
       {R"([{"name":"a","resources":{"cpu":"4","memory":"8Gi"},"offerings":[{"Price":1.5,"Available":true,)"
        R"("Requirements":[{"key":"topology.kubernetes.io/zone","operator":"In","values":["a"]}]}]}])"}},
      {"picker-config",
       survives(discovery::parse_router_config),
       {"apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\nfeatureGates: "
        "[flowControl]\nplugins:\n"
        "- type: queue-scorer\n- type: prefix-cache-scorer\n  parameters: {blockSizeTokens: 16}\n"
        "schedulingProfiles:\n- name: default\n  plugins:\n  - {pluginRef: queue-scorer, weight: "
        "2}\n"
        "flowControl: {maxBytes: 1Gi, priorityBands: [{priority: 1}]}\n"}},
      {"endpoints-file",
       survives([](std::string_view input) {
         return discovery::read_endpoints_file(scratch_file(input), {});
       }),
       {"endpoints:\n- {name: a, address: 10.0.0.1, port: '8000', labels: {a: b}}\n"}},
      {"credentials",
       credentials,
       {"current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n"
        "clusters: [{name: a, cluster: {server: 'https://a'}}]\nusers: [{name: a, user: {token: "
        "t}}]\n",
        "key: k\nnamespaces: [a]\nmaxPriority: 1\n", R"({"auths":{"host":{"auth":"YTpi"}}})"}},
      {"trace",
       survives([](std::string_view input) { return replay::parse_trace(input); }),
       {R"({"timestamp": 3000, "input_length": 1200, "output_length": 80, "hash_ids": [0, 14, 15]})"}},
      {"own-data",
       own_data,
       {"\xEF\xBB\xBFprompt;answer\r\n\"a\"\"\nb\";5\r\n", "{\"q\":\"a\",\"a\":[5,\"b\"]}\n",
        from_hex("fffe71002c0061000a003dd800de2c003100")}},
      {"dataset-keys",
       dataset_keys,
       {"a.csv.part-1-of-2\nq,r\n1+|a.csv.part-2-of-2\n1,2|"
        "a.options\nprompt: 1\nanswer: r\nmatch: number\nfirstLine: true",
        "b.jsonl\n{\"prompt\":\"a\\r\",\"answers\":[\"b\",5]}|c.TSV\nprompt\tanswer\na\tb|"
        "other\nx"}},
      {"task-file",
       task_file,
       {"task: a\ninclude: [a.yaml, c]\ndoc_to_text: 'Go! {{q}}'\n",
        "metric_list: [{metric: acc}]\ndataset_kwargs: {trust_remote_code: false}\n",
        "process_docs: !function utils.f\n", "a: !f%75nction b\nmetric: c/d.py\n"}},
      {"tar",
       tar_file,
       {tar_entry("h", 'x', "12 path=a/b\n") + tar_entry("a/c", '0', "{}") +
        std::string(2 * tar_block, '\0')}},
      {"zip-and-gzip",
       unpack_file,
       {from_hex(
            "1f8b0800000000000203d3d3d7d3770848acf0484d4c492d62a0093080005cb481819111820d12373430"
            "32306750a860a003282d2e492c025acf303281a18542416249866da2fee1957a59c5f9795c0ca3600481"
            "447d7b70b4d3d20e50a6363331c19dff0dd0f2bf81b99191198382c168fea739a8ae1dcd03a360148c82"
            "5130120100dff51806000c0000"),
        from_hex(
            "504b030414000000080000002100e8a685f2060000000a00000013000000616461707465725f636f6e66"
            "69672e6a736f6eabaead864200504b0102140314000000080000002100e8a685f2060000000a00000013"
            "0000000000000000000000800100000000616461707465725f636f6e6669672e6a736f6e504b05060000"
            "00000100010041000000370000000000")}},
      {"weights",
       weights,
       {agents::llama::adapter_header("llama", 8, {{"blk.0.attn_q.weight.lora_a", {}}}),
        safetensors(R"({"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}})"),
        R"({"peft_type":"LORA","r":8,"lora_alpha":16,"target_modules":["q_proj"],"rank_pattern":{}})"}},
  };
}

}  // namespace drover::fuzz
