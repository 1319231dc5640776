#include "kube/credentials.h"

#include "net/certificates.h"
#include "net/server.h"
#include "tests/unit/kube/fixtures.h"

namespace drover::kube {
namespace {

using CredentialFiles = Simulated;

TEST_F(CredentialFiles, AreRereadEachMinuteKeepingTheLastGoodValue) {
  const Scratch scratch;
  Credentials credentials({.token = {"static", scratch.write("token", " one\r\n")}});
  const auto token_after = [&](Duration time) {
    pass(time);
    must(block_on(credentials.refresh()));
    return credentials.identity().token;
  };
  must(credentials.load());
  scratch.write("token", "two");
  EXPECT_EQ(token_after(59s), "one");
  EXPECT_EQ(token_after(1s), "two");
  scratch.write("token", "");
  EXPECT_EQ(token_after(1min), "two");
  scratch.write("token", "three");
  credentials.reject(credentials.identity());
  EXPECT_EQ(token_after(0s), "three");
  EXPECT_THAT(error_of(Client::create({.token = {.file = scratch.root / "missing"}})),
              HasSubstr("missing"));
}

Task<> echo_request(net::Exchange& exchange) {
  const net::Head& request = exchange.request();
  const net::Response response{
      .body = json::serialize(json::array{request.target, request.get("authorization")})};
  std::ignore = co_await exchange.respond(response);
}

TEST_F(CredentialFiles, LetAClientFollowANewAuthority) {
  const auto new_authority = [] {
    return must(net::make_authority("test", must(net::generate_key())));
  };
  const net::KeyPair authority = new_authority();
  const auto pair =
      must(net::issue_certificate(authority, {net::Identity::Role::loopback_server, "server"}));
  auto tls = must(net::TlsContext::server(pair.certificate, pair.key));
  net::HttpServer server(echo_request, {.tls = [&] { return tls; }});
  net::Listener listener = must(net::Listener::open({"127.0.0.1", 0}));
  const Scratch scratch;
  Config config{.server = {.scheme = "https", .address = listener.address(), .path = "/prefix/"},
                .authority = {.file = scratch.write("ca", new_authority().certificate)},
                .token = {"t"}};
  server.listen(std::move(listener));
  const auto ask = [](Client& client) {
    return block_on(client.get(Thing::resource, {"ns", "a"}));
  };

  const auto client = must(Client::create(config));
  EXPECT_THAT(error_of(ask(*client)), HasSubstr("certificate"));
  scratch.write("ca", authority.certificate);
  pass(1min);
  EXPECT_EQ(must(ask(*client)),
            parsed("[/prefix/apis/test.dev/v1/namespaces/ns/things/a, Bearer t]"));
  scratch.write("ca", "half written");
  pass(1min);
  EXPECT_EQ(error_of(ask(*client)), "no error");
  scratch.write("ca", authority.certificate);

  config.tls_server_name = "another.name";
  EXPECT_THAT(error_of(ask(*must(Client::create(config)))), HasSubstr("certificate"));
  config.authority = {};
  config.skip_verification = true;
  EXPECT_EQ(error_of(ask(*must(Client::create(config)))), "no error");
}

Task<> refuse_tunnel(net::Exchange& exchange, std::string& asked) {
  const net::Head& request = exchange.request();
  asked = fmt::format("{} {}{}", request.method, request.target, request.get("authorization"));
  const net::Response response{.status = 407};
  std::ignore = co_await exchange.respond(response);
}

TEST(Proxies, AreAskedForATunnelAndShownNoToken) {
  Loop loop;
  std::string asked;
  net::HttpServer proxy([&](net::Exchange& exchange) { return refuse_tunnel(exchange, asked); });
  net::Listener listener = must(net::Listener::open({"127.0.0.1", 0}));
  const auto client =
      must(Client::create({.server = must(net::Url::parse("https://127.0.0.1:1")),
                           .proxy = net::Url{.scheme = "http", .address = listener.address()},
                           .token = {"t"}}));
  proxy.listen(std::move(listener));
  EXPECT_THAT(error_of(block_on(client->serves(Thing::resource))), HasSubstr("407"));
  EXPECT_EQ(asked, "CONNECT 127.0.0.1:1");
}

// The plugin counts its runs, saves its request and prints the file `reply`.
class Plugins : public testing::Test {
 protected:
  void reply(std::string_view status, std::string_view version = "v1") {
    scratch.write(
        "reply",
        json::serialize(parsed(fmt::format(
            "{{apiVersion: client.authentication.k8s.io/{}, kind: ExecCredential, status: {}}}",
            version, status))));
  }
  std::size_t runs() const { return read_file(scratch.root / "runs").value_or("").size(); }
  static Task<> refresh(Credentials& credentials) { must(co_await credentials.refresh()); }

  Loop loop;
  Scratch scratch;
  Config config{
      .server = must(net::Url::parse("https://api.test")),
      .authority = {"pem"},
      .exec = ExecPlugin{
          .api_version = "client.authentication.k8s.io/v1",
          .argv = {"sh", "-c",
                   R"(cd "$0"; echo >>runs; echo "$KUBERNETES_EXEC_INFO" >request; cat reply 2>&-)",
                   scratch.root},
          .environment = current_environment(),
          .install_hint = "Install it first.",
          .wants_cluster_info = true,
          .cluster_config = "extra"}};
};

TEST_F(Plugins, RunOnceForAllCallersAndAgainAfterA401) {
  reply("{token: one}");
  Credentials credentials(config);
  must(credentials.load());
  TaskGroup callers;
  for (int i = 0; i < 5; ++i) callers.spawn(refresh(credentials));
  block_on(callers.join());
  block_on(refresh(credentials));
  EXPECT_EQ(runs(), 1);
  EXPECT_EQ(parsed(must(read_file(scratch.root / "request"))).at("spec"),
            parsed("{interactive: false, cluster: {server: 'https://api.test', "
                   "certificate-authority-data: cGVt, config: extra}}"));

  const Identity first = credentials.identity();
  reply("{token: two}");
  for (int late_refusals = 0; late_refusals < 3; ++late_refusals) {
    credentials.reject(first);
    block_on(refresh(credentials));
  }
  EXPECT_EQ(credentials.identity().token, "two");
  EXPECT_EQ(runs(), 2);
}

TEST_F(Plugins, RunAgainWhenTheirAnswerExpires) {
  reply("{token: one, expirationTimestamp: '2001-01-01T00:00:00Z'}");
  Credentials credentials(config);
  block_on(refresh(credentials));
  reply("{token: two, expirationTimestamp: '2190-01-01T00:00:00Z'}");
  EXPECT_TRUE(eventually([&] {
    block_on(refresh(credentials));
    return credentials.identity().token == "two";
  }));
  block_on(refresh(credentials));
  EXPECT_EQ(runs(), 2);
}

TEST_F(Plugins, FailWithTheCauseAndNoSecret) {
  const auto failure = [&] {
    Credentials credentials(config);
    std::string message = error_of(block_on(credentials.refresh()));
    EXPECT_THAT(message, Not(HasSubstr("hunter2")));
    return message;
  };
  EXPECT_THAT(failure(), HasSubstr("exited with status 1"));
  scratch.write("reply", "hunter2");
  EXPECT_THAT(failure(), HasSubstr("not JSON"));
  reply("{token: hunter2}", "v1beta1");
  EXPECT_THAT(failure(),
              HasSubstr("must print an ExecCredential of client.authentication.k8s.io/v1"));
  reply("{clientKeyData: hunter2}");
  EXPECT_THAT(failure(), HasSubstr("a certificate with its key"));
  for (const std::string& missing :
       {std::string("no-such-plugin"), (scratch.root / "none").string()}) {
    config.exec->argv = {missing};
    EXPECT_THAT(failure(), HasSubstr("Install it first."));
  }
}

}  // namespace
}  // namespace drover::kube
