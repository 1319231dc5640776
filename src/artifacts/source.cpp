#include "artifacts/source.h"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "base/plain_text.h"
#include "base/text.h"
#include "net/url.h"

namespace drover::artifacts {
namespace {

using Scheme = Source::Scheme;

constexpr std::size_t max_source_size = 8192;
constexpr std::string_view known_schemes = "huggingface://, s3://, tos://, http(s):// or a /path";

// The first spelling of each is the one that we write.
constexpr std::array<std::pair<std::string_view, Scheme>, 6> store_schemes{{
    {"huggingface", Scheme::hub},
    {"hf", Scheme::hub},
    {"s3", Scheme::s3},
    {"gcs", Scheme::gcs},
    {"gs", Scheme::gcs},
    {"tos", Scheme::tos},
}};

bool is_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return is_alphanumeric(c) || punctuation.contains(c);
  });
}

bool has_dot_segment(std::string_view path) {
  return std::ranges::any_of(split(path, '/'),
                             [](std::string_view part) { return part == "." || part == ".."; });
}

// Removes what comes before the next slash, and the slash.
std::string_view take_segment(std::string_view& path) {
  const auto [first, rest] = cut(path, "/").value_or(std::pair(path, std::string_view()));
  path = rest;
  return first;
}

Result<Source> parse_file_url(std::string_view rest) {
  if (rest.starts_with("localhost/")) rest.remove_prefix(rest.find('/'));
  if (!rest.starts_with('/')) return fail("a file URL is file:///PATH, with three slashes");
  auto path = net::percent_decode(rest);
  if (!path || has_control_characters(*path)) return fail("the file URL has bad percent-encoding");
  return Source{.scheme = Scheme::local, .path = std::string(trim(*path))};
}

Result<Source> parse_web_url(std::string url) {
  if (const auto parsed = net::Url::parse(url); !parsed) return Failure(parsed.error());
  // A mistyped checksum must not pass for no checksum.
  if (const auto parts = cut(url, "#")) {
    const auto [key, hex] = cut(parts->second, "=").value_or(std::pair("", ""));
    const bool is_hex = std::ranges::all_of(hex, [](char c) { return hex_value(c) >= 0; });
    if (key != "sha256" || hex.size() != 64 || !is_hex) {
      return fail("only #sha256= and 64 hexadecimal digits may follow a URL");
    }
  }
  return Source{.scheme = Scheme::http, .path = std::move(url)};
}

Result<Source> parse_hub(std::string_view rest) {
  Source source{.scheme = Scheme::hub};
  // The hub's oldest repositories have no organization.
  std::string_view name = take_segment(rest);
  if (!name.contains('@') && !rest.empty()) {
    source.container = fmt::format("{}/", name);
    name = take_segment(rest);
  }
  const auto pinned = cut(name, "@");
  source.container += pinned ? pinned->first : name;
  if (!is_word(source.container, "-_./") || source.container.starts_with('/') ||
      source.container.ends_with('/') || has_dot_segment(source.container)) {
    return fail("a hub repository is ORG/REPO, made of letters, digits, '-', '_' and '.'");
  }
  if (pinned) {
    source.revision = net::percent_decode(pinned->second).value_or("");
    if (source.revision == "refs" && (rest.starts_with("pr/") || rest.starts_with("convert/"))) {
      for (int i = 0; i < 2; ++i) source.revision += fmt::format("/{}", take_segment(rest));
    }
    if (!is_word(source.revision, "-_./+") || has_dot_segment(source.revision)) {
      return fail("a branch, tag or commit must follow the repository's '@'");
    }
  }
  if (has_dot_segment(rest)) return fail("a path in a repository cannot hold '.' or '..'");
  source.path = fmt::format("{}", fmt::join(split(rest, '/'), "/"));
  return source;
}

Result<Source> parse_bucket(Scheme scheme, std::string_view rest) {
  const std::string_view bucket = take_segment(rest);
  if (!is_word(bucket, "-_.") || bucket.starts_with('.')) {
    return fail(
        "a bucket's name is made of letters, digits, '-', '_' and '.'; keys belong in a Secret");
  }
  if (has_dot_segment(rest)) return fail("a path in a bucket cannot hold '.' or '..'");
  return Source{.scheme = scheme, .container = std::string(bucket), .path = std::string(rest)};
}

}  // namespace

Result<Source> Source::parse(std::string_view text) {
  text = trim(without_bom(text));
  if (text.empty()) return fail("the URL is empty: use {}", known_schemes);
  if (text.size() > max_source_size) return fail("the URL exceeds {} bytes", max_source_size);
  if (has_control_characters(text)) return fail("the URL holds a control character");
  if (text.starts_with('/')) return Source{.scheme = Scheme::local, .path = std::string(text)};

  const auto parts = cut(text, "://");
  if (!parts || !is_word(parts->first, "+-.")) {
    return fail("the URL has no scheme: use {}", known_schemes);
  }
  std::string name(truncate(parts->first, 32));
  std::ranges::transform(name, name.begin(), to_lower);
  const std::string_view rest = parts->second;
  if (name == "file") return parse_file_url(rest);
  if (name == "http" || name == "https") return parse_web_url(fmt::format("{}://{}", name, rest));

  for (const auto& [spelling, store] : store_schemes) {
    if (name != spelling) continue;
    if (rest.contains('?')) return fail("{}:// takes no query", name);
    return store == Scheme::hub ? parse_hub(rest) : parse_bucket(store, rest);
  }
  return fail("the scheme {}:// is not supported: use {}", name, known_schemes);
}

std::string Source::text() const {
  for (const auto& [spelling, store] : store_schemes) {
    if (scheme != store) continue;
    return fmt::format("{}://{}{}{}{}{}", spelling, container, revision.empty() ? "" : "@",
                       net::percent_encode(revision), path.empty() ? "" : "/", path);
  }
  return path;
}

std::string Source::shown() const {
  if (scheme != Scheme::http) return text();
  const auto [name, rest] = cut(path, "://").value_or(std::pair("http", ""));
  std::string_view place = rest.substr(0, rest.find_first_of("?#"));
  const std::size_t user_end = place.substr(0, place.find('/')).rfind('@');
  if (user_end != std::string_view::npos) place.remove_prefix(user_end + 1);
  return fmt::format("{}://{}", name, place);
}

}  // namespace drover::artifacts
