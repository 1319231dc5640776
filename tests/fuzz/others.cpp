// What others say in few words: schedules, sources, refusals, passes and names.
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "agents/driver/progress.h"
#include "agents/gpus.h"
#include "artifacts/hub_page.h"
#include "artifacts/identity.h"
#include "base/text.h"
#include "capacity/budgets.h"
#include "engine/lora.h"
#include "engine/lora_json.h"
#include "overview/names.h"
#include "tests/fuzz/target.h"
#include "workload/source.h"

namespace drover::fuzz {
namespace {

// A line each for its nodes, duration and schedule.
void disruption_budget(std::string_view input) {
  const auto [nodes, rest] = first_line_and_rest(input);
  const auto [duration, schedule] = first_line_and_rest(rest);
  const std::array budgets{api::DisruptionBudget{.nodes = std::string(nodes),
                                                 .schedule = std::string(schedule),
                                                 .duration = std::string(duration)}};
  const auto allowed =
      capacity::managed::allowed_disruptions(budgets, "Empty", 100, WallTime(500'000h));
  expect(!allowed || *allowed >= 0, "no budget is negative");
}

void model_source(std::string_view input) {
  api::OpenModel model;
  model.spec.source.uri = input;
  if (const auto source = workload::Source::of(model))
    expect(!source->loaded.starts_with('-') && !source->address.starts_with('-'), "it is no flag");
}

void lora_refusal(std::string_view input) {
  for (const int status : {400, 404, 500}) {
    const std::string message = engine::classify_refusal(status, input).message;
    expect(message == valid_utf8(message), "a message can be written to a status");
  }
}

void cloud_pass(std::string_view input) {
  using enum artifacts::Identity::Kind;
  for (const auto kind : {web_identity, container, google}) {
    if (const auto pass = artifacts::read_pass(kind, input))
      expect(!pass->bearer.empty() || !pass->key.secret.empty(), "a pass has a secret");
  }
}

void hub_page(std::string_view input) {
  using Files = std::vector<artifacts::HubFile>;
  const auto page = engine::json_or_null(input);
  for (const auto& file : artifacts::read_hugging_face_page(page, "a/").value_or(Files()))
    expect(file.path.starts_with("a/"), "a file lies in the folder that was asked for");
  for (const auto& file : artifacts::read_modelscope_page(page).value_or(Files()))
    expect(file.checksum.has_value(), "a file of no commit has a checksum");
}

void gpu_readings(std::string_view input) {
  if (const auto readings = agents::parse_gpu_readings(input, "index"))
    expect(readings->size() == split(input, '\n').size(), "no GPU is left out");
}

void request_counts(std::string_view input) {
  driver::RequestCounter counter(8);
  for (const std::string_view line : split(input, '\n')) {
    std::ignore = counter.read(line);
    if (const auto bar = driver::DrawnBar::parse(line)) std::ignore = counter.show(*bar);
  }
}

void subject_name(std::string_view input) {
  const auto query = overview::Query::parse(input);
  expect(input.ends_with(query.whole) && query.whole.ends_with(query.name), "a name is its end");
}

}  // namespace

std::vector<Target> other_targets() {
  return {
      {"disruption-budget",
       disruption_budget,
       {"10%\n\n", "3\n8h30m\n*/15 9-17 1,15 jan-jun mon-fri", "0\n24h\n@weekly"}},
      {"model-source",
       model_source,
       {"s3://bucket/a/b.gguf", "oss://bucket.oss-cn.example.com/a", "gcs://b/a",
        "ollama://qwen:1b", "host:///models/a"}},
      {"lora-refusal",
       lora_refusal,
       {R"({"error":{"message":"LoRA rank 64 is greater than max_lora_rank 16.","code":500}})",
        R"({"detail":[{"msg":"x"}],"reason":"busy"})",
        "The lora adapter 'a' has already been loaded."}},
      {"cloud-pass",
       cloud_pass,
       {R"({"access_token":"t","expires_in":3599})",
        R"({"AccessKeyId":"a","SecretAccessKey":"s","Token":"t","Expiration":"2030-01-01T00:00:00Z"})",
        "<AccessKeyId>a</AccessKeyId><SecretAccessKey>s&amp;</SecretAccessKey>"
        "<Expiration>2030-01-01T00:00:00Z</Expiration>"}},
      {"hub-page",
       hub_page,
       {R"([{"type":"directory","path":"a"},{"type":"file","path":"a/b","size":1,"oid":")" +
            std::string(40, 'a') + R"(","lfs":{"oid":")" + std::string(64, 'b') + R"("}}])",
        R"({"Data":{"Files":[{"Type":"blob","Path":"a","Size":1,"Sha256":")" +
            std::string(64, 'c') + R"("}]}})"}},
      {"gpu-readings", gpu_readings, {"GPU-a, 0\r\nGPU-b, 1\n", "GPU-a, [N/A]\n"}},
      {"request-counts",
       request_counts,
       {"Running loglikelihood requests\nCached requests: 10, Requests remaining: 40\n"
        "Requesting API:  42%|####  | 21/50 [00:05<00:07,  4.1it/s]"}},
      {"subject-name", subject_name, {"team::playground/chat", "org/model"}},
  };
}

}  // namespace drover::fuzz
