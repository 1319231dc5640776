#include "api/eval_report.h"

#include <algorithm>
#include <array>
#include <utility>

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "kube/json_text.h"

namespace drover::api {
namespace {

constexpr std::int64_t eval_ending_version = 1;
constexpr std::array<std::string_view, 5> eval_report_kinds{"started", "progress", "notice",
                                                            "warning", "results"};

std::string text_in_report(const boost::json::object& fields, std::string_view key) {
  const auto* value = fields.if_contains(key);
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : std::string();
}

bool flag_in_report(const boost::json::object& fields, std::string_view key) {
  const auto* value = fields.if_contains(key);
  return value != nullptr && value->is_bool() && value->get_bool();
}

// The cause comes first and the harness's last words come last, so both ends matter.
std::string without_middle(std::string_view text, std::size_t kept) {
  if (text.size() <= kept) return valid_utf8(text);
  return valid_utf8(
      fmt::format("{} [...] {}", truncate(text, kept / 2), text.substr(text.size() - (kept / 2))));
}

}  // namespace

std::string format_eval_report(const EvalReport& report) {
  boost::json::object fields{{"kind", eval_report_kinds.at(std::to_underlying(report.kind))}};
  const auto put = [&](std::string_view key, const std::string& text) {
    if (!text.empty()) fields[key] = valid_utf8(text);
  };
  put("reason", report.reason);
  put("text", report.text);
  put("label", report.bar.label);
  put("percent", report.bar.percent);
  put("count", report.bar.count);
  put("elapsed", report.bar.elapsed);
  put("remaining", report.bar.remaining);
  return fmt::format("{}{}", eval_report_mark, boost::json::serialize(fields));
}

std::optional<EvalReport> parse_eval_report(std::string_view line) {
  if (!line.starts_with(eval_report_mark) || line.size() > max_eval_line_bytes) return std::nullopt;
  const auto value = kube::parse_json(line.substr(eval_report_mark.size()));
  if (!value || !value->is_object()) return std::nullopt;
  const auto text = [&](std::string_view key) { return text_in_report(value->get_object(), key); };
  const auto* kind = std::ranges::find(eval_report_kinds, text("kind"));
  if (kind == eval_report_kinds.end()) return std::nullopt;
  return EvalReport{
      .kind = static_cast<EvalReport::Kind>(kind - eval_report_kinds.begin()),
      .reason = text("reason"),
      .text = text("text"),
      .bar = {text("label"), text("percent"), text("count"), text("elapsed"), text("remaining")}};
}

std::string without_eval_marks(std::string_view line) {
  std::string text(line);
  for (auto at = text.find(eval_report_mark); at != std::string::npos;
       at = text.find(eval_report_mark, at)) {
    text[at] = '?';
  }
  return text;
}

std::string format_eval_ending(const EvalEnding& ending) {
  boost::json::object fields{{"version", eval_ending_version},
                             {"succeeded", ending.succeeded},
                             {"interrupted", ending.interrupted},
                             {"message", valid_utf8(ending.message)}};
  if (!ending.scores.empty()) fields["scores"] = valid_utf8(ending.scores);
  std::string text = boost::json::serialize(fields);
  fields.erase("scores");
  for (std::size_t kept = max_eval_ending_bytes; text.size() > max_eval_ending_bytes;
       kept = kept * 9 / 10) {
    fields["message"] = without_middle(ending.message, kept);
    text = boost::json::serialize(fields);
  }
  return text;
}

std::optional<EvalEnding> parse_eval_ending(std::string_view text) {
  const auto value = kube::parse_json(text);
  if (!value || !value->is_object()) return std::nullopt;
  const boost::json::object& fields = value->get_object();
  const auto* version = fields.if_contains("version");
  if (version == nullptr || *version != eval_ending_version) return std::nullopt;
  return EvalEnding{.succeeded = flag_in_report(fields, "succeeded"),
                    .interrupted = flag_in_report(fields, "interrupted"),
                    .message = text_in_report(fields, "message"),
                    .scores = text_in_report(fields, "scores")};
}

}  // namespace drover::api
