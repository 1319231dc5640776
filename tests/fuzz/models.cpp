// Models and adapters: how their files are named and chosen, and what is in them.
#include <fnmatch.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "agents/llama/gguf.h"
#include "agents/llama/weights.h"
#include "agents/loader/model.h"
#include "base/text.h"
#include "engine/gguf_files.h"
#include "engine/peft.h"
#include "tests/fuzz/target.h"

namespace drover::fuzz {
namespace {

namespace llama = agents::llama;

void file_pattern(std::string_view input) {
  const auto [pattern, name] = first_line_and_rest(input);
  const bool matches = agents::loader::matches_pattern(pattern, name);
  // The two differ on sets, and fnmatch counts bytes.
  if (pattern.contains('[') || std::ranges::any_of(input, [](char c) { return c < 1 || c > '~'; }))
    return;
  const std::string whole = std::string(pattern) + (pattern.ends_with('/') ? "*" : "");
  expect(matches == (::fnmatch(whole.c_str(), std::string(name).c_str(), FNM_NOESCAPE) == 0),
         "a pattern means what it does to fnmatch");
}

void gguf_choice(std::string_view input) {
  const auto [wanted, listing] = first_line_and_rest(input);
  const auto paths = std::ranges::to<std::vector<std::string>>(split(listing, '\n'));
  const auto chosen = engine::choose_gguf(paths, wanted);
  if (!chosen) return;
  expect(!chosen->empty() && engine::choose_gguf(*chosen, wanted) == *chosen,
         "the chosen files are a whole model");
  for (const std::string& file : *chosen) {
    expect(std::ranges::contains(paths, file), "a chosen file was listed");
    expect(
        file.contains('[') || agents::loader::matches_pattern(engine::pattern_of_parts(file), file),
        "a file is among its own parts");
  }
}

llama::Gguf base_model() {
  return {.texts = {{"general.architecture", "llama"}},
          .numbers = {{"llama.attention.head_count", 2}},
          .tensors = {{"blk.0.attn_q.weight", {.shape = {2, 4, 1, 1}}}}};
}

void rewrite_adapter(const Result<llama::Weights>& weights, const llama::Gguf& base) {
  if (!weights) return;
  const auto rank = llama::checked_rank(*weights, base);
  if (!rank) return;
  const auto written = llama::write_adapter(*weights, base.architecture());
  if (!written) return;
  const auto again = llama::read_gguf_adapter(written->path(), base);
  expect(again && llama::checked_rank(*again, base) == *rank, "an adapter of ours reads the same");
}

void gguf_adapter(std::string_view input) {
  const llama::Gguf base = base_model();
  rewrite_adapter(llama::read_gguf_adapter(scratch_file(input), base), base);
}

// Three lines: the config, the index of the tensors, and their values. The index is given its
// length, which a mutation would otherwise break.
void peft_adapter(std::string_view input) {
  const auto [config, rest] = first_line_and_rest(input);
  const auto [index, values] = first_line_and_rest(rest);
  std::string tensors;
  for (std::size_t shift = 0; shift < 64; shift += 8)
    tensors += static_cast<char>(index.size() >> shift);
  tensors.append(index).append(values);
  const llama::Gguf base = base_model();
  const std::filesystem::path folder =
      scratch_files({{engine::peft_config_name, config}, {"adapter_model.safetensors", tensors}});
  rewrite_adapter(llama::read_peft_adapter(folder, base), base);
}

}  // namespace

std::vector<Target> model_targets() {
  return {
      {"file-pattern",
       file_pattern,
       {"*/m-?\\*.safe*s\na/b/m-1\\2.safetensors", "onnx/\nonnx/a", "[!a-c]*[]é-]?\nd/]é"}},
      {"gguf-choice",
       gguf_choice,
       {"Q8_0\nm-Q4_K_M.gguf\nq8/m.Q8_0-00002-of-00002.gguf\nq8/m.Q8_0-00001-of-00002.gguf\n"
        "mmproj-Q8_0.gguf\nREADME.md",
        "\nm_f16.gguf\nm_f16-00001-of-00002.gguf\nm-bf16.GGUF"}},
      {"gguf-adapter",
       gguf_adapter,
       {llama::adapter_header("llama", 8,
                              {{"blk.0.attn_q.weight.lora_a", {.shape = {2, 1, 1, 1}}},
                               {"blk.0.attn_q.weight.lora_b", {.shape = {1, 4, 1, 1}}}}) +
        std::string(64, '1')}},
      {"peft-adapter",
       peft_adapter,
       {R"({"peft_type":"LORA","r":1,"lora_alpha":16,"use_rslora":true})"
        "\n"
        R"({"base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight":)"
        R"({"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
        R"("model.layers.0.self_attn.q_proj.lora_B.weight":)"
        R"({"dtype":"BF16","shape":[4,1],"data_offsets":[8,16]}})"
        "\n0123456789abcdef"}},
  };
}

}  // namespace drover::fuzz
