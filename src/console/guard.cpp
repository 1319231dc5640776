#include "console/guard.h"

#include <array>

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "console/replies.h"

namespace drover::console {
namespace {

constexpr std::size_t shortest_token = 16;
constexpr std::size_t largest_token_file = 4096;
constexpr Duration token_memory = 1s;

// Another site can point a name of its own at 127.0.0.1, but cannot make a browser send one of
// these. The port is any, since a tunnel has its own.
bool names_loopback(std::string_view host_header) {
  const auto address = net::HostPort::parse(host_header, 80);
  return address && is_loopback(address->host);
}

// The scheme is either, since a proxy in front may add TLS.
bool is_same_origin(std::string_view origin, std::string_view host) {
  const auto parts = cut(origin, "://");
  return parts && (parts->first == "http" || parts->first == "https") &&
         equals_ignoring_case(parts->second, host);
}

// Browsers leave `Origin` off images and scripts. A link to the page itself is welcome.
bool is_from_another_site(const net::Head& request) {
  const std::string_view origin = request.get("origin");
  if (!origin.empty() && !is_same_origin(origin, request.get("host"))) return true;
  const std::string_view site = request.get("sec-fetch-site");
  return !site.empty() && site != "same-origin" && site != "none" && request.path() != "/";
}

// As a bearer token, or as the password that a browser asks for.
std::string presented_token(const net::Head& request) {
  const auto parts = cut(request.get("authorization"), " ");
  if (!parts) return "";
  if (equals_ignoring_case(parts->first, "bearer")) return std::string(trim(parts->second));
  if (!equals_ignoring_case(parts->first, "basic")) return "";
  const std::string pair = base64_decode(parts->second).value_or("");
  const auto credentials = cut(pair, ":");
  return credentials ? std::string(credentials->second) : "";
}

bool equals_in_constant_time(std::string_view a, std::string_view b) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data());
    return bytes;
  };
  return CRYPTO_memcmp(digest(a).data(), digest(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace

bool is_loopback(std::string_view host) {
  if (equals_ignoring_case(host, "localhost")) return true;
  const auto address = net::SocketAddress::from_numeric({std::string(host), 0});
  if (!address) return false;
  const std::string usual = address->host_port().host;
  return usual == "::1" || usual.starts_with("127.");
}

Result<std::string> read_token(const std::filesystem::path& file) {
  const auto text = read_file(file, largest_token_file);
  if (!text) return Failure(text.error());
  const std::string_view token = trim(without_bom(*text));
  const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
  if (token.size() < shortest_token || !std::ranges::all_of(token, is_printable)) {
    return fail("{} must hold one line of at least {} ASCII characters", file.native(),
                shortest_token);
  }
  return std::string(token);
}

Guard::Guard(bool on_loopback, std::filesystem::path token_file)
    : on_loopback_(on_loopback), token_file_(std::move(token_file)) {
  ensure(on_loopback || !token_file_.empty(), "an admin port that others can reach has a token");
}

std::optional<net::Response> Guard::refusal_for(const net::Head& request) {
  if (on_loopback_ && !names_loopback(request.get("host"))) {
    return error_reply(403, "forbidden_host",
                       "open the console as localhost, 127.0.0.1 or [::1], with any port");
  }
  if (is_from_another_site(request))
    return error_reply(403, "forbidden_origin", "the console takes no requests from other sites");
  return token_file_.empty() ? std::nullopt : check_token(request);
}

std::optional<net::Response> Guard::check_token(const net::Head& request) {
  if (now() >= next_reading_) {
    next_reading_ = now() + token_memory;
    const bool was_readable = std::exchange(token_, read_token(token_file_)).has_value();
    if (was_readable && !token_)
      log::warn("the console admits nobody", {{"error", token_.error().message}});
  }
  if (!token_) return error_reply(503, "no_token", "the token cannot be read; the log says why");
  if (equals_in_constant_time(presented_token(request), *token_)) return std::nullopt;
  net::Response refusal = error_reply(
      401, "invalid_token",
      "give the admin token as the password, with any user name, or as `Authorization: Bearer`");
  refusal.headers.emplace_back("WWW-Authenticate", R"(Basic realm="Drover")");
  return refusal;
}

}  // namespace drover::console
