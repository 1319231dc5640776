#include "net/proxy.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace drover::net {
namespace {

using namespace std::string_literals;

constexpr Duration greeting_stall = 10s;

// 4 or 16 bytes, or none if it is not an IP address.
std::string ip_bytes(const std::string& host) {
  std::array<char, 16> bytes{};
  if (::inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return {bytes.data(), 4};
  if (::inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1) return {bytes.data(), 16};
  return {};
}

bool in_range(std::string_view ip, std::string_view network, std::string_view bits) {
  const std::string base = ip_bytes(std::string(network));
  const auto count = parse_number<std::size_t>(bits);
  if (ip.empty() || base.size() != ip.size() || !count || *count > ip.size() * 8) return false;
  for (std::size_t bit = 0; bit < *count; ++bit) {
    if (((ip[bit / 8] ^ base[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool exempts(std::string_view entry, const HostPort& target) {
  if (entry == "*") return true;
  const std::string ip = ip_bytes(target.host);
  if (const auto range = cut(entry, "/")) return in_range(ip, range->first, range->second);
  if (!ip.empty() && ip == ip_bytes(std::string(entry))) return true;
  const auto listed =
      HostPort::parse(entry.starts_with("*.") ? entry.substr(1) : entry, target.port);
  if (!listed || listed->port != target.port || listed->host.empty()) return false;
  if (!ip.empty()) return ip == ip_bytes(listed->host);
  const std::string_view host = target.host;
  const std::string suffix = listed->host.starts_with('.') ? listed->host : '.' + listed->host;
  return equals_ignoring_case(host, listed->host) ||
         (host.size() > suffix.size() &&
          equals_ignoring_case(host.substr(host.size() - suffix.size()), suffix));
}

std::string_view either_case(const Environment& environment, std::string name) {
  auto found = environment.find(name);
  if (found != environment.end() && !found->second.empty()) return found->second;
  std::ranges::transform(name, name.begin(), to_lower);
  found = environment.find(name);
  return found != environment.end() ? found->second : std::string_view();
}

Task<Result<>> http_connect(HttpConnection& connection, const Url& proxy, const HostPort& target) {
  std::string request = fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n", target.text());
  if (!proxy.user.empty()) {
    append_header(request, "Proxy-Authorization",
                  "Basic " + base64_encode(proxy.user + ':' + proxy.password));
  }
  request += "\r\n";
  if (auto sent = co_await connection.stream().write(request, greeting_stall); !sent)
    co_return sent;
  if (auto head = co_await connection.read_head(Head::Kind::response); !head) co_return head;
  connection.expect_no_body();
  const int status = connection.head().status;
  if (status / 100 != 2) co_return fail("refused with {} {}", status, reason_phrase(status));
  co_return {};
}

Task<Result<std::string>> ask(Stream& stream, std::string question, std::size_t answer_size) {
  if (auto sent = co_await stream.write(question, greeting_stall); !sent) {
    co_return Failure(sent.error());
  }
  std::string answer(answer_size, '\0');
  for (std::span<char> rest = answer; !rest.empty();) {
    const auto count = co_await stream.read(rest);
    if (!count) co_return Failure(count.error());
    rest = rest.subspan(*count);
  }
  co_return answer;
}

std::string counted(std::string_view text) {
  return static_cast<char>(text.size()) + std::string(text);
}

// RFC 1928 and RFC 1929.
Task<Result<>> socks_connect(Stream& stream, const Url& proxy, const HostPort& target) {
  if (std::max({proxy.user.size(), proxy.password.size(), target.host.size()}) > 255) {
    co_return fail("SOCKS5 takes names and passwords of at most 255 bytes");
  }
  const std::string methods = proxy.user.empty() ? "\5\1\0"s : "\5\2\0\2"s;
  auto answer = co_await ask(stream, methods, 2);
  if (answer == "\5\2" && !proxy.user.empty()) {
    answer = co_await ask(stream, '\1' + counted(proxy.user) + counted(proxy.password), 2);
  }
  if (!answer) co_return Failure(answer.error());
  if (answer->back() != '\0') co_return fail("SOCKS5 authentication was refused");

  const std::string ip = ip_bytes(target.host);
  std::string request = "\5\1\0"s;
  request += ip.empty() ? '\3' + counted(target.host) : (ip.size() == 4 ? '\1' : '\4') + ip;
  request += {static_cast<char>(target.port >> 8U), static_cast<char>(target.port & 0xFFU)};
  answer = co_await ask(stream, request, 5);
  if (!answer) co_return Failure(answer.error());
  if ((*answer)[1] != '\0') co_return fail("SOCKS5 refused with code {}", +(*answer)[1]);
  // The rest is the proxy's own address, of which one byte has been read, and its port.
  std::size_t rest = static_cast<unsigned char>((*answer)[4]);
  if ((*answer)[3] != '\3') rest = (*answer)[3] == '\1' ? 3 : 15;
  answer = co_await ask(stream, "", rest + 2);
  co_return answer.transform([](const std::string& /*address*/) {});
}

}  // namespace

Result<Url> parse_proxy(std::string_view text) {
  auto url = Url::parse(text.contains("://") ? std::string(text) : fmt::format("http://{}", text));
  if (!url) return wrap(url.error(), "proxy");
  static constexpr std::array<std::string_view, 4> schemes{"http", "https", "socks5", "socks5h"};
  if (!std::ranges::contains(schemes, url->scheme)) {
    return fail(Cause::malformed, "proxy: the scheme {:?} is not http, https or socks5",
                url->scheme);
  }
  return url;
}

Result<std::optional<Url>> proxy_from_environment(const Url& target,
                                                  const Environment& environment) {
  const std::string_view chosen =
      either_case(environment, target.scheme == "https" ? "HTTPS_PROXY" : "HTTP_PROXY");
  const std::string direct =
      fmt::format("localhost,127.0.0.0/8,::1,{}", either_case(environment, "NO_PROXY"));
  const auto exempts_target = [&](std::string_view entry) {
    return exempts(entry, target.address);
  };
  if (chosen.empty() || std::ranges::any_of(split(direct, ','), exempts_target))
    return std::nullopt;
  return parse_proxy(chosen);
}

Task<Result<>> open_tunnel(HttpConnection& connection, const Url& proxy,
                           std::shared_ptr<const TlsContext> proxy_tls, const HostPort& target,
                           Instant deadline) {
  Stream& stream = connection.stream();
  stream.set_read_deadline(deadline);
  if (proxy.scheme.starts_with("socks5")) co_return co_await socks_connect(stream, proxy, target);
  if (proxy.scheme == "https") {
    const auto context = proxy_tls ? proxy_tls : TlsContext::client({});
    if (!context) co_return Failure(context.error());
    auto secured = co_await stream.start_tls_client(**context, proxy.address.host, deadline);
    if (!secured) co_return secured;
  }
  co_return co_await http_connect(connection, proxy, target);
}

}  // namespace drover::net
