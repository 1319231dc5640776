#include "kube/kubeconfig.h"

#include <set>

#include "base/text.h"
#include "base/yaml.h"
#include "kube/json_text.h"
#include "net/proxy.h"

namespace drover::kube {
namespace {

namespace fs = std::filesystem;

// Reads the fields of one entry, and remembers the first thing that is wrong with them.
class EntryReader {
 public:
  EntryReader(const json::value& content, fs::path folder)
      : content_(&content), folder_(std::move(folder)) {}

  template <class T = std::string>
  T get(const std::string& field) {
    T value{};
    if (const json::value* found = find(field)) {
      if (const auto done = decode_into(codec_of<T>(), *found, &value); !done) {
        refuse(field + ": " + done.error().message);
      }
    }
    return value;
  }

  bool has(const std::string& field) const {
    const json::value* found = find(field);
    return found && !found->is_null() && *found != "" && *found != json::array() &&
           *found != json::object();
  }

  fs::path resolve(const std::string& path) const {
    return path.empty() ? fs::path() : folder_ / path;
  }

  // A file in `field`, or base64 in `field`-data.
  Credential pem(const std::string& field) {
    Credential credential{get<Bytes>(field + "-data").content, resolve(get(field))};
    if (!credential.content.empty() && !credential.file.empty()) {
      refuse(fmt::format("give {0} or {0}-data, not both", field));
    }
    return credential;
  }

  void refuse(std::string why) {
    if (outcome_) outcome_ = Failure(Error{std::move(why), Cause::malformed});
  }
  const Result<>& outcome() const { return outcome_; }

 private:
  const json::value* find(std::string field) const {
    std::ranges::replace(field, '.', '/');
    boost::system::error_code absent;
    return content_->find_pointer('/' + field, absent);
  }

  const json::value* content_;
  fs::path folder_;
  Result<> outcome_;
};

void read_address(EntryReader& cluster, Config& config) {
  std::string server = cluster.get("server");
  if (server.empty()) cluster.refuse("server is missing");
  if (!server.contains("://")) server.insert(0, "https://");
  const auto url = net::Url::parse(server);
  if (!url || (url->scheme != "https" && url->scheme != "http")) {
    cluster.refuse("server: " + (url ? "expected an https or http URL" : url.error().message));
    return;
  }
  config.server = *url;
  if (const std::string text = cluster.get("proxy-url"); !text.empty()) {
    const auto proxy = net::parse_proxy(text);
    if (proxy) config.proxy = *proxy;
    if (!proxy) cluster.refuse("proxy-url: " + proxy.error().message);
  }
}

void read_cluster(EntryReader& cluster, Config& config) {
  read_address(cluster, config);
  config.tls_server_name = cluster.get("tls-server-name");
  config.skip_verification = cluster.get<bool>("insecure-skip-tls-verify");
  config.authority = cluster.pem("certificate-authority");
  if (config.skip_verification && !config.authority.empty()) {
    cluster.refuse("give a certificate authority or insecure-skip-tls-verify, not both");
  }
}

ExecPlugin read_exec(EntryReader& user, const Environment& environment) {
  ExecPlugin plugin{.api_version = user.get("exec.apiVersion"),
                    .argv = user.get<std::vector<std::string>>("exec.args"),
                    .environment = environment,
                    .install_hint = user.get("exec.installHint"),
                    .wants_cluster_info = user.get<bool>("exec.provideClusterInfo")};
  const std::string command = user.get("exec.command");
  if (command.empty()) user.refuse("exec.command is missing");
  plugin.argv.insert(plugin.argv.begin(),
                     command.contains('/') ? user.resolve(command).string() : command);
  const std::size_t variables = user.get<std::vector<json::value>>("exec.env").size();
  for (std::size_t i = 0; i < variables; ++i) {
    const std::string name = user.get(fmt::format("exec.env.{}.name", i));
    if (name.empty()) user.refuse(fmt::format("exec.env.{}.name is missing", i));
    plugin.environment[name] = user.get(fmt::format("exec.env.{}.value", i));
  }
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    user.refuse("exec.apiVersion must be client.authentication.k8s.io/v1 or v1beta1");
  }
  if (user.get("exec.interactiveMode") == "Always") {
    user.refuse("exec.interactiveMode is Always, but Drover gives plugins no terminal");
  }
  return plugin;
}

void read_user(EntryReader& user, const Environment& environment, Config& config) {
  for (const std::string field :
       {"as", "as-uid", "as-groups", "as-user-extra", "auth-provider", "username", "password"}) {
    if (user.has(field)) {
      user.refuse(field + " is not supported, and ignoring it would change who we are");
    }
  }
  config.certificate = user.pem("client-certificate");
  config.key = user.pem("client-key");
  if (config.certificate.empty() != config.key.empty()) {
    user.refuse("give both a client certificate and its key");
  }
  config.token = {user.get("token"), user.resolve(user.get("tokenFile"))};
  if (user.has("exec") && config.token.empty() && config.certificate.empty()) {
    config.exec = read_exec(user, environment);
  }
}

json::value plugin_extension(EntryReader& cluster) {
  for (json::value& each : cluster.get<std::vector<json::value>>("extensions")) {
    if (string_at(each, "/name") == "client.authentication.k8s.io/exec") {
      return each.get_object()["extension"];
    }
  }
  return nullptr;
}

}  // namespace

Result<> Kubeconfig::add_entries(Entries& known, const json::object& document,
                                 std::string_view what, const fs::path& file) {
  const json::value* list = document.if_contains(fmt::format("{}s", what));
  if (list == nullptr || list->is_null()) return {};
  if (!list->is_array()) return fail(Cause::malformed, "{}s: expected a list", what);
  std::set<std::string> names;
  for (const json::value& item : list->get_array()) {
    const json::value* given = item.is_object() ? item.get_object().if_contains("name") : nullptr;
    if (given == nullptr || !given->is_string()) {
      return fail(Cause::malformed, "{}s[{}].name: expected a string", what, names.size());
    }
    const std::string name(given->get_string());
    if (!names.insert(name).second) {
      return fail(Cause::malformed, "the {} {:?} is defined twice", what, name);
    }
    const json::value* content = item.get_object().if_contains(what);
    if (content && !content->is_object() && !content->is_null()) {
      return fail(Cause::malformed, "the {} {:?}: expected an object", what, name);
    }
    known.emplace(name, Entry{content ? *content : nullptr, file});
  }
  return {};
}

Result<> Kubeconfig::add(std::string_view text, const fs::path& file) {
  const auto document = yaml::parse(text);
  if (!document) return wrap(document.error(), file.string());
  if (document->is_null()) return {};
  if (!document->is_object()) return fail(Cause::malformed, "{}: not a kubeconfig", file.string());
  EntryReader top(*document, {});
  const std::string current = top.get("current-context");
  if (current_context_.empty()) current_context_ = current;
  Result<> added = top.outcome();
  if (added) added = add_entries(clusters_, document->get_object(), "cluster", file);
  if (added) added = add_entries(users_, document->get_object(), "user", file);
  if (added) added = add_entries(contexts_, document->get_object(), "context", file);
  if (!added) return wrap(added.error(), file.string());
  return {};
}

Result<const Kubeconfig::Entry*> Kubeconfig::find(const Entries& known, std::string_view what,
                                                  const std::string& name) {
  if (const auto found = known.find(name); found != known.end()) return &found->second;
  std::string names;
  for (const auto& entry : known) names += (names.empty() ? "" : ", ") + entry.first;
  return fail(Cause::malformed, "the kubeconfig has no {} {:?}; it has {}", what, name,
              names.empty() ? "none" : names);
}

Result<Config> Kubeconfig::select(std::string context, const Environment& environment) const {
  const auto read = [](const Entries& known, std::string_view what, const std::string& name,
                       const std::function<void(EntryReader&)>& use) -> Result<> {
    const auto entry = find(known, what, name);
    if (!entry) return Failure(entry.error());
    EntryReader reader((*entry)->content, (*entry)->file.parent_path());
    use(reader);
    if (reader.outcome()) return {};
    return wrap(reader.outcome().error(),
                fmt::format("{}: the {} {:?}", (*entry)->file.string(), what, name));
  };

  if (context.empty()) context = current_context_;
  if (context.empty()) return fail(Cause::malformed, "the kubeconfig has no current-context");
  Config config;
  std::string cluster;
  std::string user;
  json::value extension;
  Result<> done = read(contexts_, "context", context, [&](EntryReader& entry) {
    cluster = entry.get("cluster");
    user = entry.get("user");
    config.ns = entry.get("namespace");
  });
  if (done) {
    done = read(clusters_, "cluster", cluster, [&](EntryReader& entry) {
      read_cluster(entry, config);
      extension = plugin_extension(entry);
    });
  }
  // Credentials would cross the network in the clear to any other server.
  if (done && !user.empty() && config.server.scheme == "https") {
    done = read(users_, "user", user,
                [&](EntryReader& entry) { read_user(entry, environment, config); });
  }
  if (!done) return Failure(done.error());
  if (config.exec) config.exec->cluster_config = std::move(extension);
  return config;
}

}  // namespace drover::kube
