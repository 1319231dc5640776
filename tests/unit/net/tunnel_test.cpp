#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "net/client.h"
#include "net/proxy.h"
#include "net/server.h"
#include "tests/support/check.h"

namespace drover::net {
namespace {

using namespace std::string_literals;

struct Identity {
  std::string certificate;
  std::string key;
};

std::string pem_of(const std::function<void(BIO*)>& write) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> out(BIO_new(BIO_s_mem()), BIO_free);
  write(out.get());
  std::string text(BIO_ctrl_pending(out.get()), '\0');
  BIO_read(out.get(), text.data(), static_cast<int>(text.size()));
  return text;
}

Identity self_signed() {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::unique_ptr<X509, decltype(&X509_free)> made(X509_new(), X509_free);
  X509_set_version(made.get(), X509_VERSION_3);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made.get()), "O", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("test"), -1, -1, 0);
  X509_set_issuer_name(made.get(), X509_get_subject_name(made.get()));
  X509_gmtime_adj(X509_getm_notBefore(made.get()), -60);
  X509_gmtime_adj(X509_getm_notAfter(made.get()), 3600);
  X509_set_pubkey(made.get(), key.get());
  X509_EXTENSION* names =
      X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, "IP:127.0.0.1,DNS:engine.test");
  X509_add_ext(made.get(), names, -1);
  X509_EXTENSION_free(names);
  X509_sign(made.get(), key.get(), EVP_sha256());
  return {pem_of([&](BIO* out) { PEM_write_bio_X509(out, made.get()); }), pem_of([&](BIO* out) {
            PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

Task<> echo(Exchange& exchange) {
  Body body;
  must(co_await exchange.read_body(body, 1U << 22U));
  exchange.begin(200, "", body.size());
  co_await exchange.finish(body.text());
}

Task<> pump(Stream& from, Stream& to) {
  std::array<char, 4096> block{};
  while (const auto count = co_await from.read(block)) {
    if (!co_await to.write({block.data(), *count}, 30s)) break;
  }
}

// A TLS server, and a scripted proxy that always tunnels to it.
class Tunnel : public testing::Test {
 protected:
  Tunnel() {
    Listener listener = must(Listener::open({"127.0.0.1", 0}));
    origin.address = listener.address();
    server.listen(std::move(listener));
  }

  Task<> play_proxy(Fd socket, bool secure, std::vector<std::string> replies) {
    Stream client(std::move(socket));
    if (secure) must(co_await client.start_tls_server(*server_tls, never));
    std::array<char, 4096> block{};
    for (const std::string& reply : replies) {
      heard.emplace_back(block.data(), must(co_await client.read(block)));
      must(co_await client.write(reply, 30s));
    }
    const Origin plain{.address = origin.address};
    const auto engine = must(co_await dial(plain, 30s));
    co_await race(pump(client, engine->stream()), pump(engine->stream(), client));
  }

  Origin through_proxy(const std::string& prefix, const std::vector<std::string>& replies) {
    Listener listener = must(Listener::open({"127.0.0.1", 0}));
    Origin proxied{.address = {"engine.test", 443},
                   .tls = origin.tls,
                   .proxy = shared(must(parse_proxy(prefix + listener.address().text()))),
                   .proxy_tls = origin.tls};
    tasks.spawn(Listener::accept_forever(std::move(listener), [this, prefix, replies](Fd socket) {
      tasks.spawn(play_proxy(std::move(socket), prefix.starts_with("https"), replies));
    }));
    return proxied;
  }

  static std::string round_trip(const Origin& to) {
    HttpClient client(to);
    for (const std::size_t size : {10, 1'000'000}) {
      const Request request{.method = "POST", .body = std::string(size, 'x')};
      const auto answer = block_on(client.fetch(request, 30s));
      if (!answer) return answer.error().message;
      if (answer->body != request.body) return "the body changed";
    }
    return "ok";
  }

  Loop loop;
  Identity identity = self_signed();
  std::shared_ptr<const TlsContext> server_tls =
      must(TlsContext::server(identity.certificate, identity.key));
  Origin origin{.tls = must(TlsContext::client({.authority_pem = identity.certificate}))};
  HttpServer server{echo, {.tls = [this] { return server_tls; }}};
  std::vector<std::string> heard;
  TaskGroup tasks;
};

TEST_F(Tunnel, TlsChecksTheNameAndTheAuthority) {
  EXPECT_EQ(round_trip(origin), "ok");
  origin.server_name = "other.test";
  EXPECT_THAT(round_trip(origin), testing::HasSubstr("hostname mismatch"));
  origin.server_name = "engine.test";
  origin.tls = must(TlsContext::client({.authority_pem = self_signed().certificate}));
  EXPECT_THAT(round_trip(origin), testing::HasSubstr("certificate verify failed"));
}

TEST_F(Tunnel, AServerMayAskForAClientCertificate) {
  const Identity caller = self_signed();
  server_tls = must(TlsContext::server(identity.certificate, identity.key, caller.certificate));
  EXPECT_NE(round_trip(origin), "ok");
  origin.tls = must(TlsContext::client({identity.certificate, caller.certificate, caller.key}));
  EXPECT_EQ(round_trip(origin), "ok");
}

TEST_F(Tunnel, AKeyOfAnotherCertificateIsRefused) {
  EXPECT_THAT(error_of(TlsContext::server(identity.certificate, self_signed().key)),
              testing::HasSubstr("does not belong"));
}

TEST_F(Tunnel, ThroughHttpAndHttpsProxies) {
  for (const char* prefix : {"http://a:b@", "https://a:b@"}) {
    heard.clear();
    EXPECT_EQ(round_trip(through_proxy(prefix, {"HTTP/1.1 200 OK\r\n\r\n"})), "ok") << prefix;
    EXPECT_THAT(heard,
                testing::ElementsAre("CONNECT engine.test:443 HTTP/1.1\r\nHost: engine.test:443\r\n"
                                     "Proxy-Authorization: Basic YTpi\r\n\r\n"));
  }
  EXPECT_THAT(round_trip(through_proxy("", {"HTTP/1.1 407 No\r\n\r\n"})),
              testing::HasSubstr("refused with 407"));
}

TEST_F(Tunnel, ThroughASocksProxy) {
  EXPECT_EQ(round_trip(through_proxy("socks5://u:p@", {"\5\2", "\1\0"s, "\5\0\0\1\0\0\0\0\0\0"s})),
            "ok");
  EXPECT_THAT(heard,
              testing::ElementsAre("\5\2\0\2"s, "\1\1u\1p", "\5\1\0\3\13engine.test\1\273"s));
  EXPECT_THAT(round_trip(through_proxy("socks5://", {"\5\377"})),
              testing::HasSubstr("authentication"));
}

}  // namespace
}  // namespace drover::net
