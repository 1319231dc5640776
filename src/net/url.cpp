#include "net/url.h"

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "base/text.h"

namespace drover::net {

Result<Url> Url::parse(std::string_view text) {
  const auto parsed = boost::urls::parse_uri(text);
  if (!parsed || parsed->encoded_host().empty()) {
    return fail(Cause::malformed, "not a URL such as https://host:port");
  }
  Url url{.scheme = parsed->scheme(),
          .user = parsed->user(),
          .password = parsed->password(),
          .address = {parsed->host_address(), parsed->port_number()},
          .path = std::string(parsed->encoded_path()),
          .query = std::string(parsed->encoded_query())};
  // It has been percent-decoded, and goes into Host headers and CONNECT lines as it is.
  const auto is_foreign = [](char c) {
    return c <= ' ' || c > '~' || std::string_view("/?#@[]\\").contains(c);
  };
  if (std::ranges::any_of(url.address.host, is_foreign))
    return fail(Cause::malformed, "the URL's host has a character that no host name has");
  std::ranges::transform(url.scheme, url.scheme.begin(), to_lower);
  if (parsed->port().empty()) {
    if (url.scheme == "http") url.address.port = 80;
    if (url.scheme == "https") url.address.port = 443;
    if (url.scheme.starts_with("socks5")) url.address.port = 1080;
  } else if (url.address.port == 0) {
    return fail(Cause::malformed, "the URL's port must be from 1 to 65535");
  }
  return url;
}

std::string percent_encode(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

Result<std::string> percent_decode(std::string_view text) {
  const auto checked = boost::urls::make_pct_string_view(text);
  if (!checked) return fail(Cause::malformed, "bad percent-encoding");
  return checked->decode();
}

std::optional<std::string> query_parameter(std::string_view query, std::string_view name) {
  for (const std::string_view pair : split(query, '&')) {
    const auto [key, encoded] = cut(pair, "=").value_or(std::pair(pair, std::string_view()));
    if (key != name) continue;
    std::string value(encoded);
    std::ranges::replace(value, '+', ' ');
    if (auto decoded = percent_decode(value)) return std::move(*decoded);
  }
  return std::nullopt;
}

}  // namespace drover::net
