// What people write in flags, resources and annotations, and what Drover stores there.
#include "base/text.h"

#include <ranges>

#include "actuation/pods/go_template.h"
#include "actuation/pods/go_yaml_words.h"
#include "agents/driver/progress.h"
#include "agents/driver/results.h"
#include "agents/llama/arguments.h"
#include "api/eval_report.h"
#include "api/model_adapter.h"
#include "api/playground.h"
#include "api/quality_gate.h"
#include "api/scores.h"
#include "artifacts/folder.h"
#include "artifacts/source.h"
#include "base/quantity.h"
#include "capacity/ledger.h"
#include "discovery/claim_store.h"
#include "discovery/replica_report.h"
#include "engine/dialect.h"
#include "evaluation/pods/render.h"
#include "kube/json_text.h"
#include "local/container_log.h"
#include "local/gpus.h"
#include "local/node.h"
#include "local/substitution.h"
#include "net/proxy.h"
#include "serve/model.h"
#include "tests/fuzz/target.h"

namespace drover::fuzz {
namespace {

template <class T>
void reads_its_own_text(std::string_view input) {
  const auto first = T::parse(input);
  if (!first) return;
  const auto second = T::parse(first->text());
  expect(second && second->text() == first->text(), "its own text reads the same");
}

void times(std::string_view input) {
  if (const auto duration = parse_duration(input))
    expect(parse_duration(format_duration(*duration)).has_value(), "a duration's text can be read");
  if (const auto time = parse_timestamp(input))
    expect(parse_timestamp(format_timestamp(*time, 9)) == *time, "a time's text reads the same");
}

void addresses(std::string_view input) {
  reads_its_own_text<net::HostPort>(input);
  std::ignore = net::Url::parse(input);
  std::ignore = net::parse_proxy(input);
  std::ignore = artifacts::Source::parse(input);
  std::ignore = serve::parse_model(input);
}

void selector(std::string_view input) {
  const auto first = kube::LabelSelector::parse(input);
  if (!first) return;
  const std::string text = first->text().value();
  expect(kube::LabelSelector::parse(text).value().text() == text, "its own text reads the same");
}

void file_name(std::string_view input) {
  const auto name = artifacts::safe_name(input);
  if (!name) return;
  expect(!name->starts_with('/') && !("/" + *name + "/").contains("/../"),
         "a safe name stays in its folder");
}

void resources(std::string_view input) {
  const auto object = kube::parse_json(input);
  if (!object) return;
  std::ignore = kube::decode<api::Playground>(*object);
  std::ignore = kube::decode<api::ModelAdapter>(*object);
  std::ignore = kube::decode<api::QualityGate>(*object);
  if (const auto job = kube::decode<api::LMEvalJob>(*object))
    std::ignore = evaluation::render(*job, {}, {});
}

void stored_state(std::string_view input) {
  const auto report = discovery::parse_report(input);
  expect(discovery::format_report(report).size() <= discovery::largest_report, "a report fits");
  std::ignore = discovery::parse_claims(input);
  std::ignore = capacity::managed::Ledger::parse(input);
}

void go_text(std::string_view input) {
  std::ignore = actuation::expand_template(input, {{"NodeName", "a"}, {"LocalVolume", ""}});
  std::ignore = actuation::reads_as_other_type(input);
}

void go_key_order(std::string_view input) {
  const auto [a, b] = first_line_and_rest(input);
  const bool before = actuation::yaml_key_before(a, b);
  expect(a == b ? !before : before != actuation::yaml_key_before(b, a), "one of two keys is first");
}

void pod_strings(std::string_view input) {
  const Environment variables{{"A", "$(B)"}, {"B", "b"}};
  std::ignore = local::expand(input, variables);
  std::string escaped;
  for (const char c : input) escaped.append(c == '$' ? 2 : 1, c);
  expect(local::expand(escaped, variables) == input, "a doubled dollar is a plain one");
  const local::Mount mounts[] = {{"/data", "/data"}, {"/data/a", "/data/a"}};
  expect(local::replace_mounts(input, mounts) == input, "only a mount's path is replaced");
  if (local::stays_inside(input)) {
    expect(("/in" / std::filesystem::path(input)).lexically_normal().native().starts_with("/in/"),
           "what stays inside does");
  }
}

// The rest is a page to read with it.
void gauge_spec(std::string_view input) {
  const auto [spec, page] = first_line_and_rest(input);
  const auto gauge = engine::Gauge::parse(engine::Gauge::Meaning::waiting, spec);
  if (!gauge) return;
  std::ignore = engine::Dialect({*gauge}).read(page);
  std::string text = gauge->name + '{';
  for (const auto& [label, value] : gauge->labels) text += fmt::format(R"({}="{}",)", label, value);
  const auto again = engine::Gauge::parse(gauge->meaning, text + '}');
  expect(again && again->labels == gauge->labels, "a gauge reads the same with quotes");
}

void llama_arguments(std::string_view input) {
  const auto words = std::ranges::to<std::vector<std::string>>(split(input, ' '));
  if (!words.empty()) std::ignore = agents::llama::Arguments::parse(words, {});
}

void simulated_node(std::string_view input) {
  std::ignore = local::parse_simulated_node(input, {});
  std::ignore = local::parse_gpu_ids(input);
}

void container_log(std::string_view input) {
  local::LogDecoder decoder({.timestamps = true});
  for (const std::string_view piece : pieces_of(input)) std::ignore = decoder.feed(piece);
  expect(local::LogDecoder({}).feed(local::to_records(input, {})) == input,
         "a log keeps every byte");
}

void harness_output(std::string_view input) {
  std::ignore = driver::DrawnBar::parse(input);
  std::ignore = api::read_scores(input);
  std::ignore = api::parse_eval_report(input);
  std::ignore = api::parse_eval_ending(input);
  expect(!api::parse_eval_report(api::without_eval_marks(input)), "no line passes for a report");
  if (const auto results = driver::Results::parse(input)) {
    expect(results->capped(100).value_or("").size() <= 100, "results keep to their cap");
    std::ignore = results->scores();
  }
}

}  // namespace

std::vector<Target> text_targets() {
  return {
      {"quantity", reads_its_own_text<Quantity>, {"1.5Gi", "-100m", "12e3", "9223372036854775807"}},
      {"times", times, {"1h2m3.5s", "2211h", "5ns", "2026-02-28T23:59:59.123456789+01:00"}},
      {"addresses",
       addresses,
       {"[::1]:80", "https://u:p@host:8443/a?b#c", "socks5://host", "s3://bucket/key",
        "huggingface://org/repo@main", "org/repo@v1:Q8_0"}},
      {"selector", selector, {"app=chat,!canary,tier in (a,b),a.b/c!=d"}},
      {"file-name", file_name, {"a/./b//c.json", "a/.. "}},
      {"resources",
       resources,
       {R"({"metadata":{"name":"a","namespace":"n","uid":"u"},"spec":{"model":"local-completions",)"
        R"("modelArgs":[{"name":"base_url","value":"https://a-lb.n/v1"}],"batchSize":"auto:4",)"
        R"("limit":"0.5","outputs":{"pvcManaged":{"size":"1Gi"}},"taskList":{"taskNames":["t"],)"
        R"("taskRecipes":[{"card":{"custom":"{\"loader\":1}"}}]},"pod":{"container":{"env":)"
        R"j([{"name":"A","value":"$(B)"}],"volumeMounts":[{"name":"v","mountPath":"/v"}]},)j"
        R"("sideCars":[{"name":"s","env":[]}],"volumes":[{"name":"v"}],"securityContext":{}}}})",
        R"({"metadata":{"creationTimestamp":"2026-01-01T00:00:00Z"},"spec":{"replicas":1,)"
        R"("podSelector":{"matchLabels":{"a":"b"}},"rollout":{"stepDuration":"5m"}}})"}},
      {"stored-state",
       stored_state,
       {R"({"version":1,"picker":"10.0.0.7:9002","demand":{"a::b":{"waiting":1}},"drained":["a/b/c"],)"
        R"("elastic":{"a::b":{"idleMs":5}},"outcomes":{"a/b/c":{"requests":2,"failed":1}}})",
        R"({"chat":"team/pool"})",
        R"({"version":1,"shortages":{"k":{"until":"2026-01-01T00:00:00.000000Z","count":1}}})"}},
      {"go-template",
       go_text,
       {R"(a {{- if .LocalVolume }}{{ .NodeName }}{{ else }}{{/* b */}}{{ "c" }}{{ end -}})",
        "0x1_f", "2001-12-14 21:59:43.10"}},
      {"go-key-order", go_key_order, {"a100b\na1007", "gpu-09\ngpu-é"}},
      {"pod-strings",
       pod_strings,
       {"--dir=/data/a/$(A) $$(B) $(C) file:///data ${X:-/database} $(", "a/./..b//c"}},
      {"gauge-spec",
       gauge_spec,
       {"a:queue{kind=\"waiting\", b = c}\na:queue{b=\"c\",kind=\"waiting\"} 3\n", "q\nq 1\n"}},
      {"llama-arguments",
       llama_arguments,
       {"llama-server -m a.gguf --port 1 --host=a --lora b -np 2"}},
      {"simulated-node",
       simulated_node,
       {"a,gpus=2,cpu=32,label=a=b,taint=gpu:NoSchedule", "GPU-0,GPU-12"}},
      {"container-log", container_log, {local::to_records("one\ntwo", {})}},
      {"harness-output",
       harness_output,
       {"Requesting API:  42%|####      | 21/50 [01:05<00:09,  3.10s/it]",
        R"({"results":{"t":{"acc,none":0.5,"acc_stderr,none":NaN}},"configs":{"t":{}},)"
        R"("n-samples":{"t":{"effective":2}},"higher_is_better":{"t":{"acc":true}}})",
        api::format_eval_report(
            {.kind = api::EvalReport::Kind::notice, .reason = "A", .text = "b"}),
        api::format_eval_ending({.message = "why"})}},
  };
}

}  // namespace drover::fuzz
