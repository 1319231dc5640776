#include "engine/dialect.h"

#include <algorithm>

#include "base/text.h"

namespace drover::engine {
namespace {

bool is_metric_name(std::string_view text) {
  return !text.empty() && !is_digit(text.front()) && std::ranges::all_of(text, [](char c) {
    return is_alphanumeric(c) || c == '_' || c == ':';
  });
}

std::string_view unquoted(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

Result<Gauge> Gauge::parse(Meaning meaning, std::string_view spec) {
  const auto malformed = [&] {
    return fail(Cause::malformed, "\"{}\" is not of the form name or name{{label=value,...}}",
                spec);
  };
  const auto [name, labels] = cut(spec, "{").value_or(std::pair(spec, std::string_view("}")));
  const auto closed = cut(labels, "}");
  if (!is_metric_name(trim(name)) || !closed || !trim(closed->second).empty()) return malformed();

  Gauge gauge{meaning, std::string(trim(name))};
  for (const std::string_view term : split(closed->first, ',')) {
    const auto label = cut(term, "=");
    if (!label || !is_metric_name(trim(label->first))) return malformed();
    gauge.labels.emplace_back(trim(label->first), unquoted(trim(label->second)));
  }
  return gauge;
}

Dialect::Dialect(std::vector<Gauge> gauges) : gauges_(std::move(gauges)) {
  for (const Gauge& gauge : gauges_) start_length_ = std::min(start_length_, gauge.name.size());
  for (const Gauge& gauge : gauges_) starts_.set(slot_of(gauge.name));
}

const std::shared_ptr<const Dialect>& Dialect::common() {
  using enum Gauge::Meaning;
  static const auto dialect = std::make_shared<const Dialect>(std::vector<Gauge>{
      {waiting, "vllm:num_requests_waiting"},
      {running, "vllm:num_requests_running"},
      {finished, "vllm:request_success_total"},
      {cache_use, "vllm:kv_cache_usage_perc"},
      {cache_use, "vllm:gpu_cache_usage_perc"},
      {cache_shape, "vllm:cache_config_info"},
      {adapters, "vllm:lora_requests_info"},
      {waiting, "sglang:num_queue_reqs"},
      {running, "sglang:num_running_reqs"},
      {finished, "sglang:num_requests_total"},
      {cache_use, "sglang:token_usage"},
      {cache_shape, "sglang:cache_config_info", {}, "page_size", "num_pages"},
      {cache_tokens, "sglang:max_total_num_tokens"},
      {waiting, "llamacpp:requests_deferred"},
      {running, "llamacpp:requests_processing"},
      {cache_use, "llamacpp:kv_cache_usage_ratio"},
      {waiting, "tgi_queue_size"},
      {running, "tgi_batch_current_size"},
      {waiting, "trtllm_num_requests_waiting"},
      {running, "trtllm_num_requests_running"},
      {cache_use, "trtllm_kv_cache_utilization"},
      {block_size, "trtllm_kv_cache_tokens_per_block"},
      {block_count, "trtllm_kv_cache_max_blocks"},
      {waiting, "nv_trt_llm_request_metrics", {{"request_type", "waiting"}}},
      {running, "nv_trt_llm_request_metrics", {{"request_type", "scheduled"}}},
      {cache_use, "nv_trt_llm_kv_cache_block_metrics", {{"kv_cache_block_type", "fraction"}}},
      {block_size, "nv_trt_llm_kv_cache_block_metrics", {{"kv_cache_block_type", "tokens_per"}}},
      {block_count, "nv_trt_llm_kv_cache_block_metrics", {{"kv_cache_block_type", "max"}}},
  });
  return dialect;
}

// llm-d reads nv_inference_exec_count as the running requests. That is a total since start-up,
// which would make the oldest pod look the busiest, so our own counts stand in for it.
const std::shared_ptr<const Dialect>& Dialect::triton() {
  static const auto dialect = std::make_shared<const Dialect>(
      std::vector<Gauge>{{Gauge::Meaning::waiting, "nv_inference_pending_request_count"}});
  return dialect;
}

}  // namespace drover::engine
