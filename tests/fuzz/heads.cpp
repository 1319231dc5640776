// What is read out of a message's path and headers, once its head is parsed.
#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agents/sidecar/order.h"
#include "artifacts/checksum.h"
#include "artifacts/web.h"
#include "base/loop.h"
#include "base/text.h"
#include "console/guard.h"
#include "engine/control_paths.h"
#include "net/head.h"
#include "net/head_length.h"
#include "net/url.h"
#include "picker/pool_choice.h"
#include "routing/table.h"
#include "tests/fuzz/target.h"

namespace drover::fuzz {
namespace {

constexpr std::string_view blank_line = "\r\n\r\n";
constexpr std::string_view admin_token = "0123456789abcdef";

std::optional<net::Head> head_in(net::Head::Kind kind, std::string_view input) {
  const std::size_t end = input.find(blank_line);
  net::Head head;
  if (end == std::string_view::npos || !head.parse(kind, input.substr(0, end + blank_line.size())))
    return std::nullopt;
  return head;
}

void control_path(std::string_view input) {
  if (engine::is_control_path(input)) return;
  const std::filesystem::path rewritten =
      std::filesystem::path(net::percent_decode(input).value()).lexically_normal();
  expect(rewritten != "/sleep" && rewritten != "/wake_up" && rewritten != "/collective_rpc",
         "no proxy makes a control path of another");
}

void pool_authority(std::string_view input) {
  routing::RouteTable table;
  const auto route = std::make_shared<const routing::Route>(
      routing::Route{.traits = std::make_shared<const routing::PoolTraits>(
                         routing::PoolTraits{.picker_service = "epp"})});
  table.pools["red/pool"].any = route;
  std::ignore = picker::choose_pool(table, "", input);
  table.pools["blue/pool"].any = route;
  if (const auto pool = picker::choose_pool(table, "", input))
    expect(input.contains(cut(*pool, "/")->first), "a call reaches the namespace that it names");
}

void console_request(std::string_view input) {
  const auto head = head_in(net::Head::Kind::request, input);
  if (!head) return;
  const Loop loop(Loop::Time::simulated);
  if (console::Guard(true, scratch_file(admin_token)).refusal_for(*head)) return;
  const std::string_view given = cut(head->get("authorization"), " ").value().second;
  expect(given.contains(admin_token) || base64_decode(given).value_or("").ends_with(admin_token),
         "nobody passes without the token");
  const std::string origin = lower_case(head->get("origin"));
  expect(origin.empty() || origin.ends_with("://" + lower_case(head->get("host"))),
         "no other site passes");
}

void sidecar_order(std::string_view input) {
  const auto head = head_in(net::Head::Kind::request, input);
  agents::sidecar::Order order;
  if (!head || !agents::sidecar::read_order(*head, cut(input, blank_line)->second, order)) return;
  for (const std::string& name : {order.name, order.credentials_secret})
    expect(!name.contains('/') && !name.starts_with('.'), "an order's names stay in their folders");
}

void redirect(std::string_view input) {
  const net::Url base = net::Url::parse("https://host:8443/a/b/c?d").value();
  const auto url = artifacts::follow_reference(base, input);
  if (!url) return;
  expect(url->scheme == "https", "a redirect keeps TLS");
  expect(std::ranges::all_of(url->address.host + url->path + url->query,
                             [](char c) { return c > ' ' && c <= '~'; }),
         "a redirect's target fits in a request line");
}

void link_header(std::string_view input) {
  const std::string_view link = artifacts::next_link(input);
  expect(link.empty() || (input.contains("next") && !link.contains('>')), "it is one next link");
}

void head_end(std::string_view input) {
  std::size_t length = 0;
  for (std::size_t arrived = 1; length == 0 && arrived <= input.size(); ++arrived)
    length = net::head_length(input.substr(0, arrived), arrived - 1);
  expect(length == net::head_length(input, 0), "a head ends at one place, however it arrives");
}

void checksum_headers(std::string_view input) {
  const auto head = head_in(net::Head::Kind::response, input);
  const auto checksum = head ? artifacts::announced_checksum(*head) : std::nullopt;
  if (!checksum) return;
  expect(artifacts::Checksum::from_hex(checksum->algorithm, checksum->hex) == checksum,
         "a checksum has its algorithm's length");
}

}  // namespace

std::vector<Target> head_targets() {
  return {
      {"control-path",
       control_path,
       {"/v1/chat/completions", "/v1/%2e%2e/sleep", "//a/.././wake%5Fup", "/v1/./sleep"}},
      {"pool-authority",
       pool_authority,
       {"outbound|9002||epp.red.svc.cluster.local", "epp.blue:9002", "[::1]:9002"}},
      {"console-request",
       console_request,
       {"GET /api HTTP/1.1\r\nHost: [::1]:80\r\nOrigin: http://[::1]:80\r\n"
        "Authorization: Bearer 0123456789abcdef\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: localhost\r\nSec-Fetch-Site: cross-site\r\n"
        "Authorization: Basic dTowMTIzNDU2Nzg5YWJjZGVm\r\n\r\n"}},
      {"sidecar-order",
       sidecar_order,
       {"POST / HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer k\r\nDrover-Max-Rank: 16\r\n"
        "Content-Type: application/json; charset=utf-8\r\n\r\n"
        R"({"lora_name":"a.b","artifact_url":"s3://b/k","lora_path":null,"cleanup_local":false,)"
        R"("credentials_secret":"s","credentials":{"a":"b"},"additional_config":{"c":"d"}})"}},
      {"redirect",
       redirect,
       {"https://u:p@[::1]:444/a b?c=é#d", "//other/a", ".././../../x:y", "?page=2", "/a%20b",
        "https://a%0D%0AX%20y/"}},
      {"link-header",
       link_header,
       {R"(</a>; rel="prev", <https://b/c?d>; rel="next")", "<a>rel=next"}},
      {"head-end", head_end, {"GET / HTTP/1.1\r\nA: b\r\n\r\nbody\r\n\r\n", "a\n\nb"}},
      {"checksum-headers",
       checksum_headers,
       {"HTTP/1.1 200 OK\r\nRepr-Digest: a=b, "
        "sha-256=:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=:\r\n\r\n",
        "HTTP/1.1 200 OK\r\nX-Goog-Hash: crc32c=AAAAAA==,md5=1B2M2Y8AsgTpgAmY7PhCfg==\r\n"
        "X-Amz-Checksum-Crc32: AAAAAA==-2\r\n\r\n"}},
  };
}

}  // namespace drover::fuzz
