#include "kube/config.h"

#include "tests/unit/kube/fixtures.h"

namespace drover::kube {
namespace {

std::string kubeconfig(std::string_view cluster, std::string_view user,
                       std::string_view context = "") {
  return fmt::format(
      "current-context: x\n"
      "clusters:\n- name: c\n  cluster: {{{}}}\n"
      "users:\n- name: u\n  user: {{{}}}\n"
      "contexts:\n- name: x\n  context: {{cluster: c, user: u, {}}}\n",
      cluster, user, context);
}

class Configs : public testing::Test {
 protected:
  Result<Config> load(std::string_view text) {
    sources.kubeconfig = scratch.write("kube/config", text);
    return load_config(sources);
  }

  void enter_pod() {
    sources.environment["KUBERNETES_SERVICE_HOST"] = "fd00::1";
    sources.environment["KUBERNETES_SERVICE_PORT"] = "443";
    scratch.write("account/token", "t");
    scratch.write("account/namespace", "of-pod\n");
  }

  std::string host() const { return must(load_config(sources)).server.address.host; }

  Scratch scratch;
  ConfigSources sources{.environment = {{"HOME", scratch.root}},
                        .service_account = scratch.root / "account"};
};

TEST_F(Configs, ComeFromTheFirstSourceThatIsThere) {
  EXPECT_EQ(load_config(sources).error().cause, Cause::not_found);
  scratch.write(".kube/config", kubeconfig("server: 'https://home'", ""));
  EXPECT_EQ(host(), "home");
  EXPECT_FALSE(in_pod(sources.environment));
  enter_pod();
  EXPECT_EQ(host(), "fd00::1");
  sources.environment["KUBECONFIG"] =
      scratch.write("listed", kubeconfig("server: 'https://listed'", ""));
  EXPECT_EQ(host(), "listed");
  sources.kubeconfig = scratch.write("flag", kubeconfig("server: 'https://flag'", ""));
  EXPECT_EQ(host(), "flag");
  sources.kubeconfig = scratch.root / "missing";
  EXPECT_THAT(error_of(load_config(sources)),
              HasSubstr("there is no kubeconfig at " + sources.kubeconfig.string()));
}

TEST_F(Configs, InAPodUseItsAccountAndNamespace) {
  enter_pod();
  const Config config = must(load_config(sources));
  EXPECT_EQ(config.server.address.text(), "[fd00::1]:443");
  EXPECT_EQ(config.token.file, scratch.root / "account/token");
  EXPECT_EQ(config.authority.file, scratch.root / "account/ca.crt");
  EXPECT_EQ(config.ns, "of-pod");
  std::filesystem::remove(config.token.file);
  EXPECT_THAT(error_of(load_config(sources)), HasSubstr("this pod has no service account token"));
  EXPECT_EQ(must(load(kubeconfig("server: s", ""))).ns, "of-pod");
  EXPECT_EQ(must(load(kubeconfig("server: s", "", "namespace: own"))).ns, "own");
}

TEST_F(Configs, MergeWholeEntriesWithTheEarliestWinning) {
  const std::string first =
      scratch.write("a/first", "current-context: x\nusers: [{name: u, user: {tokenFile: t}}]");
  std::string text = kubeconfig("server: s, certificate-authority: ca.pem", "token: second");
  const std::string second = scratch.write("b/second", text.replace(text.find(": x"), 3, ": z"));
  const std::string empty = scratch.write("empty", "");
  sources.environment["KUBECONFIG"] =
      fmt::format(":{0}:{0}:{0}.missing::{1}:{2}", first, empty, second);
  const Config config = must(load_config(sources));
  EXPECT_EQ(config.token.content, "");
  EXPECT_EQ(config.token.file, scratch.root / "a/t");
  EXPECT_EQ(config.authority.file, scratch.root / "b/ca.pem");
  EXPECT_EQ(config.ns, "default");
  scratch.write("empty", "a: 1\nb: [");
  EXPECT_THAT(error_of(load_config(sources)), HasSubstr(empty + ": line 2"));
}

TEST_F(Configs, ReadAlikeHoweverTheyWereSaved) {
  const std::string plain =
      kubeconfig("server: 'https://s:6443/prefix', tls-server-name: name", "token: t");
  std::string windows = "\xEF\xBB\xBF# Mine\r\n---\r\n";
  for (const char c : plain) windows += c == '\n' ? " # note\r\n" : std::string(1, c);
  for (const std::string& text : {plain, windows, json::serialize(parsed(plain))}) {
    const Config config = must(load(text));
    EXPECT_EQ(config.server.address.text() + config.server.path, "s:6443/prefix");
    EXPECT_EQ(config.tls_server_name, "name");
    EXPECT_EQ(config.token.content, "t");
  }
}

TEST_F(Configs, NameWhatIsWrongWithoutRepeatingSecrets) {
  const std::pair<std::string, const char*> cases[] = {
      {kubeconfig("", ""), R"(the cluster "c": server is missing)"},
      {kubeconfig("server: 'ftp://u:hunter2@s'", ""), "expected an https or http URL"},
      {kubeconfig("server: s, proxy-url: 'ftp://u:hunter2@p'", ""), "proxy-url: "},
      {kubeconfig("server: s, certificate-authority: a, certificate-authority-data: YQ==", ""),
       "not both"},
      {kubeconfig("server: s, certificate-authority: a, insecure-skip-tls-verify: true", ""),
       "not both"},
      {kubeconfig("server: s", "client-key-data: hunter2"), "client-key-data: expected base64"},
      {kubeconfig("server: s", "client-certificate: a"), "both a client certificate and its key"},
      {kubeconfig("server: s", "token: [hunter2]"), "token: expected a string"},
      {kubeconfig("server: s", "as: admin"), "as is not supported"},
      {kubeconfig("server: s", "as-groups: [admins]"), "as-groups is not supported"},
      {kubeconfig("server: s", "auth-provider: {name: oidc}"), "auth-provider is not supported"},
      {kubeconfig("server: s", "password: hunter2"), "password is not supported"},
      {kubeconfig("server: s", "exec: {command: c, apiVersion: v0}"), "exec.apiVersion must be"},
      {"current-context: z\ncontexts: [{name: a}, {name: b}]", R"(no context "z"; it has a, b)"},
      {"users: [{name: a}, {name: a}]", R"(the user "a" is defined twice)"},
      {"clusters: []", "no current-context"},
      {"hunter2", "not a kubeconfig"},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_THAT(error_of(load(text)),
                testing::AllOf(HasSubstr(expected), Not(HasSubstr("hunter2"))));
  }
}

TEST_F(Configs, KeepCredentialsFromPlainHttp) {
  EXPECT_TRUE(must(load(kubeconfig("server: 'http://s'", "token: t"))).token.empty());
}

TEST_F(Configs, PreferTheirOwnProxyToTheEnvironments) {
  sources.environment["HTTPS_PROXY"] = "http://general:3128";
  sources.environment["NO_PROXY"] = "near";
  EXPECT_EQ(must(load(kubeconfig("server: s, proxy-url: 'socks5://own'", ""))).proxy->address.host,
            "own");
  EXPECT_EQ(must(load(kubeconfig("server: s", ""))).proxy->address.host, "general");
  EXPECT_FALSE(must(load(kubeconfig("server: near", ""))).proxy);
}

TEST_F(Configs, DescribeAPluginUnlessACredentialIsStatic) {
  const auto exec = [](std::string_view rest) {
    return fmt::format("exec: {{apiVersion: client.authentication.k8s.io/v1beta1, {}}}", rest);
  };
  const ExecPlugin aws =
      *must(load(kubeconfig("server: s", exec("command: aws, args: [eks, get-token], env: null"))))
           .exec;
  EXPECT_THAT(aws.argv, ElementsAre("aws", "eks", "get-token"));
  const ExecPlugin own =
      *must(load(kubeconfig("server: s", exec("command: bin/login, env: [{name: A, value: b}]"))))
           .exec;
  EXPECT_EQ(own.argv.front(), scratch.root / "kube/bin/login");
  EXPECT_EQ(own.environment, (Environment{{"A", "b"}, {"HOME", scratch.root}}));
  EXPECT_FALSE(must(load(kubeconfig("server: s", "token: t, " + exec("command: aws")))).exec);
}

RC_GTEST_PROP(Kubeconfigs, WithAnyFieldReplacedLoadOrNameTheFile, ()) {
  json::value document = parsed(kubeconfig("server: s, extensions: [{name: e}]",
                                           "exec: {apiVersion: client.authentication.k8s.io/v1, "
                                           "command: c, args: [a], env: [{name: A}]}"));
  const auto pointer = *rc::gen::element<std::string>(
      "/current-context", "/clusters", "/clusters/0", "/clusters/0/name", "/clusters/0/cluster",
      "/clusters/0/cluster/server", "/clusters/0/cluster/extensions/0", "/users/0/user/exec",
      "/users/0/user/exec/args", "/users/0/user/exec/env/0", "/contexts/0/context");
  document.at_pointer(pointer) =
      parsed(*rc::gen::element<std::string>("~", "1", "''", "z", "[]", "[[]]", "{}", "{a: 1}"));
  const Scratch scratch;
  const auto config = load_config(
      {.kubeconfig = scratch.write("kubeconfig", yaml::format(document)), .environment = {}});
  if (config) RC_ASSERT(config->server.address.port == 443);
  if (!config) RC_ASSERT(config.error().message.contains("kubeconfig"));
}

}  // namespace
}  // namespace drover::kube
