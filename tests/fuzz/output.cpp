// What other programs print, on its way to a status, an Event or a terminal.
#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <boost/json.hpp>

#include "actuation/redaction.h"
#include "agents/driver/lines.h"
#include "api/eval_report.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "engine/lora_secrets.h"
#include "evaluation/progress.h"
#include "kube/json_text.h"
#include "tests/fuzz/target.h"

namespace drover::fuzz {
namespace {

// A shorter one may stay inside a word, and these two signs are what cleaning itself writes.
bool must_vanish(std::string_view secret) {
  return secret.size() >= 4 && secret.find_first_of("*?") == std::string_view::npos;
}

// The first word is the secret.
void redaction(std::string_view input) {
  const std::string_view secret = input.substr(0, input.find_first_of(" \t\r\n"));
  actuation::Redactor redactor;
  redactor.learn(std::string("--api-key=").append(secret));
  redactor.learn(input);
  redactor.learn_all(kube::parse_json(first_line_and_rest(input).second).value_or(nullptr));
  const std::string cleaned = redactor.clean(input);
  expect(cleaned == valid_utf8(cleaned), "what is cleaned is UTF-8");
  if (must_vanish(secret)) expect(!cleaned.contains(secret), "no learnt secret survives");
  const std::vector<std::string> tail = redactor.tail_of(input);
  expect(tail.size() <= 10 &&
             std::ranges::all_of(tail, [](const auto& line) { return line.size() <= 300; }),
         "a tail keeps to its limits");
}

// The first line is the password.
void secret_in_url(std::string_view input) {
  const auto [password, reply] = first_line_and_rest(input);
  engine::Secrets secrets;
  secrets.add_url(std::string("https://user:").append(password).append("@host/a"));
  secrets.add_url(reply);
  const std::string shown = secrets.removed_from(input);
  if (must_vanish(trim(password)) && !password.contains('/'))
    expect(!shown.contains(trim(password)), "no URL's password survives");
}

auto logged_progress(const std::vector<std::string_view>& pieces) {
  evaluation::LogReader reader;
  for (const std::string_view piece : pieces) reader.feed(piece);
  const evaluation::Progress& seen = reader.progress();
  expect(seen.activity == valid_utf8(seen.activity), "an activity is UTF-8");
  return std::tuple(seen.bars, seen.activity, seen.warnings, seen.results, seen.reports);
}

std::string evaluation_log() {
  using Kind = api::EvalReport::Kind;
  const api::EvalReport reports[] = {
      {.kind = Kind::notice, .reason = "Waiting", .text = "for the model"},
      {.kind = Kind::warning, .reason = "Online", .text = "é"},
      {.kind = Kind::progress, .bar = {"Requesting API", "42%", "21/50", "0:01:05", "0:00:09"}},
      {.kind = Kind::results, .text = R"({"results":{}})"}};
  std::string text = "@drover is no mark\n";
  for (const api::EvalReport& report : reports) text += api::format_eval_report(report) + '\n';
  return text;
}

// Without `redrawn`, which depends on whether a CR and its LF come together.
std::vector<std::string> cut_lines(const std::vector<std::string_view>& pieces) {
  std::vector<std::string> lines;
  driver::Tail tail;
  driver::LineCutter cutter([&](std::string_view line, bool /*redrawn*/) {
    expect(!line.empty() && line.find_first_of("\r\n") == std::string_view::npos,
           "a line is one line");
    lines.emplace_back(line);
    tail.add(line);
  });
  for (const std::string_view piece : pieces) cutter.feed(piece);
  cutter.finish();
  expect(tail.text(60).size() <= 60, "the last lines keep to their limit");
  lines.push_back(tail.last_error());
  return lines;
}

bool can_steer_terminal(std::string_view text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
  const auto is_wide_control = [](unsigned char a, unsigned char b) {
    return a == 0xC2 && b < 0xA0;
  };
  return text != valid_utf8(text) || std::ranges::any_of(text, is_control) ||
         std::ranges::adjacent_find(text, is_wide_control) != text.end();
}

void terminal_text(std::string_view input) {
  const std::string plain = printable(input);
  expect(!can_steer_terminal(plain), "no control character comes out");
  std::string lines = printable_lines(input);
  std::ranges::replace(lines, '\n', ' ');
  expect(lines == plain, "lines differ only in their newlines");
  const std::size_t width = input.size() % 16;
  expect(characters_in(shortened(input, width)) <= width, "what is shortened fits");
  expect(std::ranges::count(format_table({{"A", "B"}, {std::string(input), "b"}}), '\n') == 2,
         "a cell stays in its row");

  const std::string escaped = printable_json(input);
  boost::system::error_code error;
  const boost::json::value value = boost::json::parse(input, error);
  if (error) return;
  expect(boost::json::serialize(boost::json::parse(escaped)) == boost::json::serialize(value),
         "escapes leave the value as it was");
}

}  // namespace

std::vector<Target> output_targets() {
  return {
      {"redaction",
       redaction,
       {"s3cr3t-word\nINFO args: {'api_key': ['s3cr3t-word']} --hf-token a1b2c3d4 e5f6\n"
        "Authorization: Bearer abcdefgh\nGET https://u:p%40ss@host/a?sig=0123456789 failed\n",
        "s3cr3t-word\n"
        R"({"args":["--api-key","s3cr3t-word"],"env":[{"name":"HF_TOKEN","value":"a\nlong-line"}],)"
        R"("env_vars":{"MY_SECRET":"hf_0123456789abcdef"},"key":"k"})"}},
      {"secret-in-url",
       secret_in_url,
       {"p%40ss:word\ncannot get s3://key@bucket/a?X-Sig=0123456789&b=c as user:p%40ss:word"}},
      {"evaluation-log", whole_or_cut(logged_progress), {evaluation_log()}},
      {"harness-lines",
       whole_or_cut(cut_lines),
       {"\r 42%|##| 21/50\r100%|##| 50/50\r\nTraceback:\n  f(x)\n  ~^^^\nValueError: é\n \nlast"}},
      {"terminal-text",
       terminal_text,
       {"a\x1B[2Jb\r\n\xC2\x9B é \xE2\x80\xA8 \xF0\x9F\x98\x80 \xE2\x80",
        "{\"a\x7F\":\n[\"\xC2\x85\\\\\xE2\x80\xA9\", 1.5]}"}},
  };
}

}  // namespace drover::fuzz
