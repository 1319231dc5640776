#include "picker/report.h"

#include <array>
#include <ranges>

#include "picker/page.h"
#include "picker/pool_report.h"

namespace drover::picker {
namespace {

struct RequestHistogram {
  Page::Names names;
  Histogram RequestSeries::* figure;
};

constexpr std::array request_histograms{
    RequestHistogram{{"inference_objective_request_duration_seconds", "request_duration_seconds",
                      "From a request's headers to the end of its response."},
                     &RequestSeries::duration},
    RequestHistogram{
        {"inference_objective_request_sizes", "request_size_bytes", "Sizes of request bodies."},
        &RequestSeries::request_bytes},
    RequestHistogram{
        {"inference_objective_response_sizes", "response_size_bytes", "Sizes of response bodies."},
        &RequestSeries::response_bytes},
    RequestHistogram{{"inference_objective_input_tokens", "request_input_tokens",
                      "Prompt tokens, as engines report them."},
                     &RequestSeries::input_tokens},
    RequestHistogram{{"inference_objective_output_tokens", "request_output_tokens",
                      "Generated tokens, as engines report them."},
                     &RequestSeries::output_tokens},
    RequestHistogram{{"inference_objective_prompt_cached_tokens", "request_cached_tokens",
                      "Prompt tokens that engines report as cached."},
                     &RequestSeries::cached_tokens},
    RequestHistogram{{"inference_objective_normalized_time_per_output_token_seconds",
                      "request_ntpot_seconds", "A request's duration over its generated tokens."},
                     &RequestSeries::normalized_token_time},
    RequestHistogram{{"inference_objective_request_tpot_seconds", "request_streaming_tpot_seconds",
                      "A stream's mean time for each token after the first."},
                     &RequestSeries::token_time},
    RequestHistogram{{"", "request_streaming_itl_seconds", "Time between a stream's chunks."},
                     &RequestSeries::between_chunks},
};

constexpr Page::Names attempts_names{"inference_extension_scheduler_attempts_total",
                                     "scheduler_attempts_total", "Picks, made and failed."};

void report_queueing(Page& page, const RequestSeries& series, const Labels& full) {
  const Label pool{"inference_pool", series.labels.pool};
  const std::string priority = std::to_string(series.labels.priority);
  page.gauge({"inference_extension_flow_control_queue_size", "flow_control_queue_size",
              "Requests that wait."},
             full + pool, series.queued.value());
  page.gauge({"inference_extension_flow_control_queue_bytes", "flow_control_queue_bytes",
              "Bytes of the requests that wait."},
             full + pool, series.queued_bytes.value());
  for (const auto& [name, queueing] : std::views::zip(queue_outcome_names, series.queueing)) {
    const Labels outcome{{"outcome", name}, {"priority", priority}};
    page.histogram({"inference_extension_flow_control_request_queue_duration_seconds",
                    "flow_control_request_queue_duration_seconds", "How long requests waited."},
                   full + pool + outcome.front(), queueing.wait);
    page.histogram({"inference_extension_flow_control_request_enqueue_duration_seconds",
                    "flow_control_request_enqueue_duration_seconds",
                    "The work of admitting or queueing a request."},
                   outcome + Label{"fairness_id", series.labels.tenant}, queueing.enqueue);
    page.counter({"", "flow_control_requests_total", "Requests that have left flow control."},
                 outcome + pool, queueing.wait.count());
  }
}

void report_requests(Page& page, const RequestSeries& series, bool queueing) {
  const RequestLabels& labels = series.labels;
  const std::string priority = std::to_string(labels.priority);
  const Labels model{{"model_name", labels.model}};
  const Labels models = model + Label{"target_model_name", labels.target_model};
  const Labels ranked = models + Label{"priority", priority};
  const Labels full = ranked + Label{"fairness_id", labels.tenant};

  page.counter(
      {"inference_objective_request_total", "request_total", "Requests given an endpoint."},
      {ranked, full}, series.requests.value());
  page.gauge({"inference_objective_running_requests", "request_running",
              "Requests that have an endpoint and have not ended."},
             {model, full}, series.running.value());
  for (const auto& [name, errors] : std::views::zip(error_code_names, series.errors)) {
    const Label code{"error_code", name};
    page.counter({"inference_objective_request_error_total", "request_error_total",
                  "Requests that were refused, or that an engine failed."},
                 {models + code, full + code}, errors.value());
  }
  page.counter({"drover_picker_server_errors_total", "",
                "Requests given an endpoint that then got a 5xx, from the engine or the proxy."},
               model, series.server_errors.value());
  const Page::LabelSets usual(models, full);
  for (const auto& [names, figure] : request_histograms)
    page.histogram(names, usual, series.*figure);
  const Page::Names first_token{"inference_objective_request_ttft_seconds", "request_ttft_seconds",
                                "From a request's headers to the first byte of the answer."};
  page.histogram(first_token, {models, full + Label{"streaming", "true"}},
                 series.first_token_streamed);
  page.histogram(first_token, {models, full + Label{"streaming", "false"}},
                 series.first_token_whole);

  page.counter({"inference_extension_model_rewrite_decisions_total",
                "model_rewrite_decisions_total", "Requests that a rewrite rule matched."},
               model + Label{"model_rewrite_name", labels.rewrite} +
                   Label{"target_model", labels.target_model},
               series.rewrites.value());
  for (const auto& [name, count] : std::views::zip(split_names, series.splits)) {
    page.counter({"", "disagg_decision_total", "Picks, by the stages that they split apart."},
                 Labels{{"model_name", labels.target_model}, {"decision_type", name}},
                 count.value());
  }
  const Labels failure{{"status", "failure"},
                       {"target_model_name", labels.target_model},
                       {"namespace", ""},
                       {"port", ""}};
  page.counter(attempts_names,
               {failure + Label{"pod_name", ""}, failure + Label{"endpoint_name", ""}},
               series.failed_picks.value());
  if (queueing) report_queueing(page, series, full);
}

void report_picks(Page& page, Shared& shared) {
  for (const Stats::Picks& picks : shared.stats.all_picks()) {
    const EndpointName endpoint(*picks.endpoint, *shared.balancer);
    const Labels labels{{"status", "success"},
                        {"target_model_name", picks.target_model},
                        {"namespace", endpoint.ns},
                        {"port", endpoint.port}};
    page.counter(
        attempts_names,
        {labels + Label{"pod_name", endpoint.pod}, labels + Label{"endpoint_name", endpoint.pod}},
        picks.count);
  }
  const Stats& stats = shared.stats;
  page.histogram({"inference_extension_scheduler_e2e_duration_seconds",
                  "scheduler_e2e_duration_seconds", "How long a pick takes."},
                 Labels(), stats.picking);
  page.histogram(
      {"inference_extension_plugin_duration_seconds", "plugin_duration_seconds",
       "How long a pick takes: all plugins are timed as one."},
      Labels{{"extension_point", "Picker"}, {"plugin_type", "all"}, {"plugin_name", "all"}},
      stats.picking);
  if (shared.balancer->flow().queueing) {
    page.histogram({"inference_extension_flow_control_dispatch_cycle_duration_seconds",
                    "flow_control_dispatch_cycle_duration_seconds",
                    "How long a dispatch takes: each is one pick."},
                   Labels(), stats.picking);
  }
  page.histogram({"inference_extension_prefix_indexer_hit_ratio", "prefix_indexer_hit_ratio",
                  "The share of a prompt that its endpoint should have cached."},
                 Labels(), stats.hit_ratio);
  page.histogram({"inference_extension_prefix_indexer_hit_bytes", "prefix_indexer_hit_bytes",
                  "The bytes of a prompt that its endpoint should have cached."},
                 Labels(), stats.hit_bytes);
}

void report_streams(Page& page, const Stats& stats) {
  static constexpr std::array<std::string_view, 14> code_names{"OK",
                                                               "Canceled",
                                                               "",
                                                               "InvalidArgument",
                                                               "DeadlineExceeded",
                                                               "",
                                                               "",
                                                               "",
                                                               "ResourceExhausted",
                                                               "FailedPrecondition",
                                                               "",
                                                               "",
                                                               "Unimplemented",
                                                               "Internal"};
  page.gauge({"", "extproc_streams_inflight", "Open gRPC streams."}, Labels(),
             stats.streams.value());
  page.histogram({"", "extproc_stream_duration_seconds", "How long gRPC streams lasted."}, Labels(),
                 stats.stream_duration);
  for (const auto& [name, count] : std::views::zip(code_names, stats.streams_by_code)) {
    page.counter({"", "extproc_streams_total", "gRPC streams that have ended."},
                 Labels{{"code", name}}, count.value());
  }
}

}  // namespace

void report(Shared& shared, const routing::RouteTable& table, Metrics::Families& families) {
  Page page(families);
  page.gauge({"inference_extension_info", "info", "Always 1."},
             Labels{{"commit", ""}, {"build_ref", shared.options.version}}, 1);
  page.gauge({"drover_picker_buffered_bytes", "", "Bodies and messages in memory."}, Labels(),
             static_cast<double>(shared.options.budget->used()));
  for (const RequestSeries* series : shared.stats.all_series())
    report_requests(page, *series, shared.balancer->flow().queueing);
  report_picks(page, shared);
  if (shared.options.stream_metrics) report_streams(page, shared.stats);
  for (const auto& [key, pool] : table.pools) {
    if (shared.options.pool.empty() || shared.options.pool == key)
      report_pool(page, shared.pool_label(key), *pool.any, *shared.balancer);
  }
}

}  // namespace drover::picker
