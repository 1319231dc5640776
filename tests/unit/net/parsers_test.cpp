#include "net/chunked.h"
#include "net/head.h"
#include "net/proxy.h"
#include "net/url.h"
#include "tests/support/check.h"

namespace drover::net {
namespace {

using testing::HasSubstr;

struct Decoded {
  bool valid = true;
  bool done = false;
  std::string payload;
  std::size_t consumed = 0;

  bool operator==(const Decoded&) const = default;
};

Decoded decode_in_steps(std::string wire, std::size_t step_size) {
  ChunkedDecoder decoder;
  Decoded out;
  while (out.consumed < wire.size() && !decoder.done()) {
    const auto rest = std::span(wire).subspan(out.consumed);
    const auto step = decoder.decode(rest.first(std::min(step_size, rest.size())));
    if (!step) return {.valid = false};
    out.payload += std::string_view(step->payload);
    out.consumed += step->consumed;
  }
  out.done = decoder.done();
  return out;
}

std::string encode_chunks(const std::vector<std::string>& chunks) {
  std::string wire;
  for (const std::string& chunk : chunks) {
    if (chunk.empty()) continue;
    const auto extension = *rc::gen::element<std::string>("", ";a=b", " ; x=\"y\"");
    wire += fmt::format("{:02X}{}\r\n{}\r\n", chunk.size(), extension, chunk);
  }
  return wire + *rc::gen::element<std::string>("0\r\n\r\n", "00;last\r\nA: b\r\nC: d\r\n\r\n");
}

RC_GTEST_PROP(Chunked, DecodesWhereverTheInputIsCut, (const std::vector<std::string>& chunks)) {
  const std::string wire = encode_chunks(chunks);
  const Decoded wanted{true, true, std::ranges::fold_left(chunks, std::string(), std::plus()),
                       wire.size()};
  RC_ASSERT(decode_in_steps(wire + "NEXT", *rc::gen::inRange<std::size_t>(1, 500)) == wanted);
}

RC_GTEST_PROP(Chunked, JudgesDamageTheSameHoweverItIsCut,
              (const std::vector<std::string>& chunks, char noise)) {
  std::string wire = encode_chunks(chunks);
  wire[*rc::gen::inRange<std::size_t>(0, wire.size())] = noise;
  RC_ASSERT(decode_in_steps(wire, 1) == decode_in_steps(wire, wire.size()));
}

TEST(Chunked, RefusesWhatProxiesDisagreeOn) {
  for (const std::string& wire : std::vector<std::string>{
           "1\na\r\n0\r\n\r\n", "1\r\na\n0\r\n\r\n", "1\r\nab\r\n0\r\n\r\n", "\r\n", "-1\r\n",
           "0x1\r\n", "1 1\r\n", "1;a\nb\r\n", "10000000000000001\r\n", "0\r\n\n",
           "1;" + std::string(9000, 'x')}) {
    EXPECT_FALSE(decode_in_steps(wire, 3).valid) << wire.substr(0, 30);
  }
}

Result<Head> parse_head(std::string_view text, Head::Kind kind = Head::Kind::request) {
  Head head;
  return head.parse(kind, text).transform([&] { return std::move(head); });
}

TEST(Head, GivesTheRequestsParts) {
  const Head head = must(parse_head(
      "POST /a?x=1+2&y=%2F HTTP/1.1\r\nHOST:  h \r\nEmpty:\r\nContent-Length: 5\r\n\r\n"));
  EXPECT_EQ(head.path(), "/a");
  EXPECT_EQ(head.query("x"), "1 2");
  EXPECT_EQ(head.query("y"), "/");
  EXPECT_EQ(head.get("host"), "h");
  EXPECT_EQ(head.content_length, 5U);
  EXPECT_TRUE(head.keep_alive);
}

TEST(Head, RefusesAmbiguousFraming) {
  for (const char* lines :
       {"Content-Length: 1\r\nContent-Length: 2", "Content-Length: 1, 2", "Content-Length: +1",
        "Content-Length: -1", "Content-Length: 99999999999999999999",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 1", "Transfer-Encoding: gzip",
        "Transfer-Encoding: gzip, chunked", "Transfer-Encoding: identity\r\nContent-Length: 1",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked"}) {
    EXPECT_THAT(error_of(parse_head(fmt::format("POST / HTTP/1.1\r\n{}\r\n\r\n", lines))),
                HasSubstr("Transfer-Encoding"))
        << lines;
  }
  for (const char* lines :
       {"Content-Length : 1", "A: b\r\n c", "A: b\nContent-Length: 1", "A: b\rc", ": b"}) {
    EXPECT_FALSE(parse_head(fmt::format("POST / HTTP/1.1\r\n{}\r\n\r\n", lines))) << lines;
  }
  EXPECT_FALSE(parse_head("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"));
}

TEST(Head, KnowsWhenAConnectionEnds) {
  const auto keeps = [](std::string_view text) {
    return must(parse_head(text, Head::Kind::response)).keep_alive;
  };
  EXPECT_TRUE(keeps("HTTP/1.1 204 No Content\r\n\r\n"));
  EXPECT_TRUE(keeps("HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\n"));
  EXPECT_FALSE(keeps("HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n"));
  EXPECT_FALSE(keeps("HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 0\r\n\r\n"));
  EXPECT_FALSE(keeps("HTTP/1.1 200 OK\r\n\r\n"));
}

TEST(Head, KnowsTheHeadersThatConnectionNames) {
  const Head head = must(parse_head("GET / HTTP/1.1\r\nConnection: keep-alive, X-Hop\r\n\r\n"));
  EXPECT_TRUE(head.is_hop_by_hop("x-hop"));
  EXPECT_TRUE(head.is_hop_by_hop("Upgrade"));
  EXPECT_FALSE(head.is_hop_by_hop("Accept"));
}

RC_GTEST_PROP(Head, NoValueCanAddAHeader, (const std::string& value)) {
  std::string text = "GET / HTTP/1.1\r\n";
  append_header(text, "X", value + "\r\nY: z");
  const auto head = parse_head(text + "\r\n");
  if (head) RC_ASSERT(head->headers.size() == 1U);
}

RC_GTEST_PROP(Head, WhatIsAcceptedHoldsNoLineBreak, (char noise)) {
  std::string text = "POST /path HTTP/1.1\r\nHost: a\r\nContent-Length: 12\r\n\r\n";
  text.insert(*rc::gen::inRange<std::size_t>(0, text.size()), 1,
              *rc::gen::element(noise, '\r', '\n', ' ', '\0'));
  const auto head = parse_head(text);
  if (!head) return;
  std::string parts(head->target);
  for (const auto& [name, value] : head->headers) parts.append(name).append(value);
  RC_ASSERT(parts.find_first_of(std::string_view("\r\n\0", 3)) == std::string::npos);
}

TEST(HostPort, SaysWhatIsWrong) {
  EXPECT_EQ(HostPort::parse("[::1]:80"), (HostPort{"::1", 80}));
  EXPECT_EQ(HostPort::parse("[10.0.0.1]:80"), (HostPort{"10.0.0.1", 80}));
  EXPECT_EQ(HostPort::parse(":80"), (HostPort{"", 80}));
  EXPECT_EQ(HostPort::parse("a.b", 443), (HostPort{"a.b", 443}));
  EXPECT_THAT(error_of(HostPort::parse("a.b")), HasSubstr("the port is missing"));
  EXPECT_THAT(error_of(HostPort::parse("::1:80")), HasSubstr("[::1]:8000"));
  for (const char* bad : {"a:65536", "a:", "a:-1", "[::1", "[a]:1", "[::1]80", "a b:1", "a/b:1"}) {
    EXPECT_FALSE(HostPort::parse(bad)) << bad;
  }
}

RC_GTEST_PROP(HostPort, WhatParsesSurvivesFormatting, (std::uint16_t port)) {
  const auto host = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("[]:.1af")));
  const auto address = HostPort::parse(fmt::format("{}:{}", host, port));
  if (address) RC_ASSERT(HostPort::parse(address->text()) == *address);
}

RC_GTEST_PROP(Url, QueryValuesSurviveEncoding, (const std::string& value)) {
  RC_ASSERT(query_parameter("a=1&b=" + percent_encode(value), "b") == value);
}

TEST(Url, AHostCannotEndTheLineThatItGoesInto) {
  for (const char* bad : {"https://a%0D%0AX%20y/", "http://a%2Fb/", "http://a%40b", "http://%00"})
    EXPECT_THAT(error_of(Url::parse(bad)), HasSubstr("no host name has")) << bad;
  EXPECT_EQ(must(Url::parse("http://a_b-c.%41:1")).address, (HostPort{"a_b-c.A", 1}));
  EXPECT_EQ(must(Url::parse("http://[::1]")).address, (HostPort{"::1", 80}));
}

TEST(Proxy, FollowsTheEnvironment) {
  const Environment environment{
      {"https_proxy", "proxy.test:3128"},
      {"NO_PROXY", "corp.test, .sub.test,10.0.0.0/9,fd00::/8,192.0.2.1,port.test:444"}};
  const auto proxied = [&](const char* url) {
    return must(proxy_from_environment(must(Url::parse(url)), environment)).has_value();
  };
  for (const char* url : {"https://a.test", "https://notcorp.test", "https://sub.test",
                          "https://10.128.0.1", "https://port.test", "https://[fe00::1]"}) {
    EXPECT_TRUE(proxied(url)) << url;
  }
  for (const char* url :
       {"http://a.test", "https://corp.test", "https://A.Corp.test", "https://a.sub.test",
        "https://10.127.0.1", "https://[fd12::1]", "https://192.0.2.1", "https://port.test:444",
        "https://127.0.0.5", "https://localhost", "https://[::1]"}) {
    EXPECT_FALSE(proxied(url)) << url;
  }
  EXPECT_THAT(error_of(parse_proxy("ftp://user:secret@a")), testing::Not(HasSubstr("secret")));
}

}  // namespace
}  // namespace drover::net
