#include "base/files.h"
#include "base/text.h"
#include "tests/cluster/cluster.h"

namespace drover::cluster {
namespace {

class Credentials : public ClusterTest {
 protected:
  std::filesystem::path write(const std::string& name, std::string_view text) {
    std::filesystem::create_directories(folder() / ns);
    must(write_file(folder() / ns / name, text));
    return folder() / ns / name;
  }

  std::string token_of(const std::string& account) {
    kubectl({"create", "serviceaccount", account});
    return kubectl({"create", "token", account});
  }

  // The server names the user to anyone whom it knows.
  static kube::ApiResult<std::string> who(kube::Client& caller) {
    constexpr kube::Resource reviews{"authentication.k8s.io", "v1", "SelfSubjectReview",
                                     "selfsubjectreviews", false};
    return block_on(caller.create(reviews, json::object()))
        .transform([](const json::value& review) {
          return std::string(kube::string_at(review, "/status/userInfo/username"));
        });
  }

  void plugin_prints(json::object status) {
    write("reply", json::serialize(json::object{{"apiVersion", "client.authentication.k8s.io/v1"},
                                                {"kind", "ExecCredential"},
                                                {"status", std::move(status)}}));
  }

  std::unique_ptr<kube::Client> client_with_plugin() {
    const kube::Config known = admin_config();
    write("ca.crt", known.authority.content);
    const auto file = write(
        "kubeconfig", fmt::format(R"(
current-context: x
contexts: [{{name: x, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {{server: "https://{}", certificate-authority: ca.crt}}}}]
users:
- name: u
  user:
    exec: {{apiVersion: client.authentication.k8s.io/v1, command: cat, args: ["{}"]}}
)",
                                  known.server.address.text(), (folder() / ns / "reply").string()));
    return must(kube::Client::create(must(kube::load_config({.kubeconfig = file}))));
  }
};

TEST_F(Credentials, OfAPodFollowItsRotatingToken) {
  const kube::Config known = admin_config();
  write("ca.crt", known.authority.content);
  write("token", "expired");
  const auto pod = must(kube::Client::create(must(kube::load_config(
      {.environment = {{"KUBERNETES_SERVICE_HOST", known.server.address.host},
                       {"KUBERNETES_SERVICE_PORT", std::to_string(known.server.address.port)}},
       .service_account = folder() / ns}))));
  EXPECT_EQ(who(*pod).error().reason, "Unauthorized");
  write("token", token_of("robot") + '\n');
  EXPECT_EQ(must(who(*pod)), "system:serviceaccount:" + ns + ":robot");
  const kube::ApiError denied = block_on(pod->get<api::ConfigMap>({ns, "a"})).error();
  EXPECT_EQ(denied.reason, "Forbidden");
  EXPECT_THAT(denied.message, HasSubstr("cannot get resource"));
}

TEST_F(Credentials, FromAPluginAreRenewedAfterA401) {
  plugin_prints({{"token", "expired"}});
  const auto caller = client_with_plugin();
  EXPECT_EQ(who(*caller).error().code, 401);
  plugin_prints({{"token", trim(token_of("robot"))}});
  EXPECT_THAT(must(who(*caller)), HasSubstr(":robot"));
}

TEST_F(Credentials, ThatChangeTheCertificateCloseOpenConnections) {
  const kube::Config first = admin_config();
  const kube::Config second = must(kube::load_config(
      {.kubeconfig = folder() / "cluster/credentials/kube-scheduler.kubeconfig"}));
  plugin_prints({{"clientCertificateData", first.certificate.content},
                 {"clientKeyData", first.key.content},
                 {"expirationTimestamp", "2001-01-01T00:00:00Z"}});
  const auto caller = client_with_plugin();
  EXPECT_EQ(must(who(*caller)), "admin");
  kube::Watch watch =
      must(block_on(caller->watch(api::ConfigMap::resource, {ns, "none"}, "", 5min)));

  plugin_prints({{"clientCertificateData", second.certificate.content},
                 {"clientKeyData", second.key.content}});
  EXPECT_TRUE(eventually([&] { return must(who(*caller)) == "system:kube-scheduler"; }));
  EXPECT_THAT(error_of(block_on(watch.next())), HasSubstr("the certificates were replaced"));
}

TEST_F(Credentials, AreTriedTwiceAndNoMore) {
  for (int i = 0; i < 3; ++i) proxy.inject({.on = "POST", .code = 401, .reason = "Unauthorized"});
  EXPECT_EQ(who(*client).error().code, 401);
  EXPECT_EQ(proxy.count("POST"), 2);
  EXPECT_EQ(must(who(*client)), "admin");
}

}  // namespace
}  // namespace drover::cluster
