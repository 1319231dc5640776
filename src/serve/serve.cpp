#include "serve/serve.h"

#include <sched.h>

#include <algorithm>

#include "api/secret.h"
#include "base/async.h"
#include "base/text.h"
#include "kube/json_text.h"
#include "kube/transport.h"
#include "net/client.h"
#include "net/tls.h"
#include "overview/pod.h"

namespace drover::serve {
namespace {

constexpr int most_write_attempts = 5;
constexpr Duration gateway_patience = 30s;
constexpr const char* usual_token_secret = "modelhub-secret";

std::string setting_of(const Request& request, const char* name) {
  const auto found = request.environment.find(name);
  return found != request.environment.end() ? std::string(trim(found->second)) : "";
}

int usable_cores() {
  cpu_set_t usable{};
  ::sched_getaffinity(0, sizeof usable, &usable);
  return CPU_COUNT(&usable);
}

std::string size_text(std::uint64_t bytes) {
  if (bytes == 0) return "size unknown";
  const double mebibytes = static_cast<double>(bytes) / (1U << 20U);
  return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

bool is_run_by_our_agent(const api::Node& node) {
  const kube::Condition* ready = kube::find_condition(node.status.conditions, "Ready");
  return node.metadata.name == "local" && ready != nullptr && ready->reason == "AgentRunning";
}

// Whatever we may not list is taken as unknown.
Task<Result<Site>> survey(kube::Client* client, const Request* request) {
  const auto installed = co_await client->serves(api::Playground::resource);
  if (!installed) co_return wrap(installed.error(), "cannot reach the cluster");
  if (!*installed && !request->dry_run) {
    co_return fail(
        "the cluster has no Playgrounds: run `drover crds --install`, or restart a "
        "one-machine cluster with `drover down` and `drover up`");
  }
  auto nodes = co_await client->list<api::Node>();
  auto pools = co_await client->list<api::NodePool>();
  auto runtimes = co_await client->list<api::BackendRuntime>();
  Site site{.known = nodes.has_value()};
  if (nodes) site.nodes = std::move(*nodes);
  if (pools) site.pools = std::move(*pools);
  if (runtimes) site.runtimes = std::move(*runtimes);
  std::string path = request->cluster ? request->cluster->search_path : "";
  if (path.empty() && std::ranges::any_of(site.nodes, is_run_by_our_agent)) {
    path = setting_of(*request, "PATH");
  }
  if (!path.empty()) {
    site.has_program = [path](const std::string& name) {
      return find_program(name, path).has_value();
    };
    site.real_cores = usable_cores();
  }
  std::erase_if(site.nodes, [](const api::Node& node) { return node.spec.unschedulable; });
  co_return site;
}

// The token that pods will have. Nothing if there may be one that we cannot read.
Task<Result<std::optional<std::string>>> token_of_pods(kube::Client* client, std::string ns,
                                                       std::string named) {
  using Token = std::optional<std::string>;
  if (client == nullptr) co_return named.empty() ? Token("") : Token();
  const auto [name, key] = cut(named, "/").value_or(std::pair(std::string_view(named), "HF_TOKEN"));
  const kube::Key where{ns, named.empty() ? usual_token_secret : std::string(name)};
  const auto secret = co_await client->get<api::Secret>(where);
  if (!secret && !secret.error().not_found()) co_return Token();
  if (secret && secret->data.contains(key))
    co_return Token(trim(secret->data.find(key)->second.content));
  if (named.empty()) co_return Token("");
  co_return fail("--token-secret: there is no Secret {} with the key {}", where.text(), key);
}

// Refuses if anything but `ours` claims the OpenModel of that name. Whatever we may not list in all
// namespaces is looked for in our own.
Task<Result<>> check_sole_claim(kube::Client* client, kube::Key ours) {
  auto services = co_await client->list<api::InferenceService>();
  const kube::Scope home{.ns = ours.ns};
  if (!services) services = co_await client->list<api::InferenceService>(home);
  if (!services) co_return {};
  for (const api::InferenceService& service : *services) {
    const kube::Key key{service.metadata.ns, service.metadata.name};
    if (key == ours ||
        !std::ranges::contains(service.spec.model_claims.models, ours.name, &api::ModelRef::name)) {
      continue;
    }
    co_return fail(
        "the OpenModel {} would change, and {} uses it too. Give another --name, or --replace to "
        "change it for both",
        ours.name, key.text());
  }
  co_return {};
}

// Under which name a gateway's /v1/models has that model, or "".
std::string id_in_list(std::string_view body, std::string_view full_name) {
  const boost::json::value page = kube::parse_json(body).value_or(nullptr);
  for (const boost::json::value& card : overview::items_at(page, "/data")) {
    if (kube::string_at(card, "/full_name") == full_name) {
      return std::string(kube::string_at(card, "/id"));
    }
  }
  return "";
}

// One run of the command.
class Errand {
 public:
  explicit Errand(Request request) : request_(std::move(request)) {}

  Task<Result<Served>> run() {
    const Instant deadline = now() + request_.timeout;
    auto served = co_await with_timeout(request_.timeout, decide());
    if (!served || request_.dry_run) co_return served;
    if (const auto written = co_await write_objects(&*served); !written)
      co_return Failure(written.error());

    const Naming& naming = served->naming;
    const Followed followed{
        client_.get(), transport_.get(), {naming.ns, naming.name}, served->manifests.revision,
        deadline,      request_.say};
    const auto replicas = co_await follow(followed);
    if (!replicas) {
      co_return fail(
          "{} cannot serve {}. {}\nThe cluster keeps trying, until: kubectl delete -n {} "
          "playground {}",
          served->engine, naming.served, replicas.error().message, naming.ns, naming.name);
    }
    served->replicas = *replicas;
    if (const auto found = co_await find_url(&*served); !found) co_return Failure(found.error());
    co_return served;
  }

 private:
  Task<Result<>> connect() {
    if (!request_.cluster) co_return {};
    const kube::ClientOptions options{.field_manager = "drover-serve",
                                      .timeout = request_.dry_run ? 5s : 30s};
    auto client = kube::Client::create(request_.cluster->config, options);
    auto transport = kube::make_transport(request_.cluster->config);
    if (!client) co_return Failure(client.error());
    if (!transport) co_return Failure(transport.error());
    auto site = co_await survey(client->get(), &request_);
    if (!site) co_return Failure(site.error());
    client_ = std::move(*client);
    transport_ = std::move(*transport);
    site_ = std::move(*site);
    co_return {};
  }

  Task<Result<Served>> decide() {
    auto model = parse_model(request_.model);
    if (!model) co_return Failure(model.error());
    if (request_.ns.empty())
      request_.ns = request_.cluster ? request_.cluster->config.ns : "default";
    const auto naming = name_for(*model, request_.ns, request_.name, request_.served_name);
    if (!naming) co_return Failure(naming.error());
    const auto connected = co_await connect();
    if (!connected && !request_.dry_run) co_return Failure(connected.error());
    if (!connected) request_.say(connected.error().message);
    if (!client_) request_.say("With no cluster to look at, any machine is taken to be available");

    model = co_await inspect(std::move(*model));
    if (!model) co_return Failure(model.error());
    if (!token_to_copy_.empty()) request_.extras.token_secret = naming->name + "-token";
    const auto choice = choose(*model, site_, request_.wishes);
    if (!choice) co_return Failure(choice.error());
    request_.say(fmt::format("{} ({}) runs on {}", naming->served, size_text(model->bytes),
                             choice->summary));
    co_return Served{
        .naming = *naming,
        .manifests = manifests_for(*model, *choice, *naming, request_.wishes, request_.extras),
        .engine = choice->config.backend_name};
  }

  Task<Result<Model>> inspect(Model model) {
    if (const auto path = cut(model.source.uri, "host://"); path && site_.is_one_machine()) {
      model.local_path = path->second;
    }
    if (!model.local_path.empty()) {
      auto found = inspect_local(std::move(model));
      if (!found || !client_ || site_.is_one_machine()) co_return found;
      co_return fail(
          "the cluster's nodes cannot read this machine's files. Upload the model to a hub or a "
          "bucket, or give host://PATH if every node has it");
    }
    if (!model.source.model_hub || model.source.model_hub->name != api::ModelHub().name)
      co_return model;
    request_.extras.hub_endpoint = setting_of(request_, "HF_ENDPOINT");
    const std::string id = model.name;
    auto found = co_await inspect_with_token(std::move(model));
    if (!found) co_return wrap(found.error(), id);
    co_return found;
  }

  // First as the pods will ask, so that nothing is bought for a model that they cannot have.
  Task<Result<Model>> inspect_with_token(Model model) {
    const std::string& named = request_.extras.token_secret;
    const auto theirs = co_await token_of_pods(client_.get(), request_.ns, named);
    if (!theirs) co_return Failure(theirs.error());
    const std::string own = setting_of(request_, "HF_TOKEN");
    auto found = co_await inspect_hub(model, theirs->value_or(own), request_.environment);
    if (found) co_return std::move(*found);
    if (!found.error().denied) co_return fail("{}", found.error().message);
    if (own.empty() || !*theirs || !named.empty()) co_return refusal(found.error());

    found = co_await inspect_hub(model, own, request_.environment);
    if (!found) co_return refusal(found.error());
    if (site_.is_one_machine() && !request_.dry_run) {
      token_to_copy_ = own;
      co_return std::move(*found);
    }
    const std::string advice = fmt::format(
        "the pods need a token, and yours is not copied for you. Run: kubectl create secret "
        "generic -n {} {} --from-literal=HF_TOKEN=\"$HF_TOKEN\"",
        request_.ns, usual_token_secret);
    if (!request_.dry_run) co_return fail("{}", advice);
    request_.say(advice);
    co_return std::move(*found);
  }

  static Failure refusal(const HubFailure& failure) {
    if (!failure.denied) return fail("{}", failure.message);
    return fail("{}\nHere the token is the Secret of --token-secret, or else $HF_TOKEN.",
                failure.message);
  }

  Task<Result<>> check_change(kube::Resource kind, std::string name, bool exists) {
    if (!exists || request_.replace || kind.kind != api::OpenModel::resource.kind) co_return {};
    const kube::Key ours{request_.ns, std::move(name)};
    co_return co_await check_sole_claim(client_.get(), ours);
  }

  // With `check_only` it finds out whether it would be refused.
  Task<Result<>> write(kube::Resource kind, boost::json::object wanted, bool check_only) {
    const kube::Key key{std::string(kube::string_at(wanted, "/metadata/namespace")),
                        std::string(kube::string_at(wanted, "/metadata/name"))};
    kube::ApiResult<boost::json::value> outcome;
    for (int attempt = 0; attempt < most_write_attempts; ++attempt) {
      const auto stored = co_await client_->get(kind, key);
      if (!stored && !stored.error().not_found()) co_return Failure(stored.error());
      const auto next = stored ? merged(wanted, stored->as_object(), request_.replace) : wanted;
      if (!next) co_return Failure(next.error());
      if (stored && *next == stored->as_object()) co_return {};
      if (check_only) co_return co_await check_change(kind, key.name, stored.has_value());
      if (stored) {
        outcome = co_await client_->update(kind, *next);
      } else {
        outcome = co_await client_->create(kind, *next);
      }
      if (outcome) {
        request_.say(
            fmt::format("{} the {} {}", stored ? "Updated" : "Created", kind.kind, key.name));
        co_return {};
      }
      if (!outcome.error().conflict() && !outcome.error().already_exists()) break;
    }
    co_return wrap(outcome.error(), fmt::format("cannot write the {} {}", kind.kind, key.name));
  }

  Task<Result<>> write_objects(const Served* served) {
    const kube::Resource namespaces{"", "v1", "Namespace", "namespaces", false};
    const auto home = co_await client_->get(namespaces, {"", request_.ns});
    if (!home && home.error().not_found())
      co_return fail("there is no namespace {:?}", request_.ns);

    std::vector<std::pair<kube::Resource, boost::json::object>> objects;
    if (!token_to_copy_.empty()) {
      objects.emplace_back(api::Secret::resource, token_secret_for(served->naming, token_to_copy_));
    }
    objects.emplace_back(api::OpenModel::resource, served->manifests.model);
    objects.emplace_back(api::Playground::resource, served->manifests.playground);
    // One that is someone else's must not leave the others written.
    for (const bool check_only : {true, false}) {
      for (const auto& [kind, object] : objects) {
        if (auto done = co_await write(kind, object, check_only); !done) co_return done;
      }
    }
    co_return {};
  }

  Task<Result<>> find_url(Served* served) {
    const Naming& naming = served->naming;
    std::string gateway = request_.cluster ? request_.cluster->gateway : "";
    served->model = naming.served;
    if (gateway.empty()) {
      request_.say("No gateway is known, so the URL is the Service's. --gateway names one");
      served->url = fmt::format("http://{}-lb.{}.svc:8080/v1", naming.name, naming.ns);
      co_return {};
    }
    if (gateway.ends_with('/')) gateway.pop_back();
    served->url = gateway.ends_with("/v1") ? gateway : gateway + "/v1";
    if (served->replicas == 0) co_return {};
    const auto listed = co_await name_at_gateway(served->url, naming);
    if (!listed) co_return wrap(listed.error(), "the pods are ready, but " + served->url);
    served->model = *listed;
    co_return {};
  }

  // The bare name if it holds that, and else the full one.
  Task<Result<std::string>> name_at_gateway(std::string base, Naming naming) {
    const auto url = net::Url::parse(base);
    if (!url) co_return Failure(url.error());
    net::Origin origin{.address = url->address};
    if (url->scheme == "https") {
      auto tls = net::TlsContext::client({});
      if (!tls) co_return Failure(tls.error());
      origin.tls = std::move(*tls);
    }
    net::HttpClient http(origin);
    const std::string full_name = fmt::format("{}::{}", naming.ns, naming.served);
    net::Request ask{.target = url->path + "/models"};
    if (const std::string key = setting_of(request_, "DROVER_API_KEY"); !key.empty()) {
      ask.headers.emplace_back("Authorization", "Bearer " + key);
    }
    for (const Instant deadline = now() + gateway_patience;; co_await sleep_for(50ms)) {
      const auto reply = co_await http.fetch(ask, 5s);
      const int status = reply ? reply->head.status : 0;
      if (const std::string id = reply ? id_in_list(reply->body, full_name) : ""; !id.empty()) {
        co_return id;
      }
      if (status == 401) {
        request_.say("The gateway asks for an API key, so it was not tried. Set DROVER_API_KEY");
        co_return full_name;
      }
      if (now() < deadline) continue;
      if (!reply) co_return Failure(reply.error());
      co_return fail("it answers {}, and does not list {}", status, full_name);
    }
  }

  Request request_;
  std::unique_ptr<kube::Client> client_;  // Null in a dry run with no cluster.
  std::unique_ptr<kube::Transport> transport_;
  Site site_;
  std::string token_to_copy_;
};

}  // namespace

Task<Result<Served>> serve_model(Request request) {
  Errand errand(std::move(request));
  co_return co_await errand.run();
}

}  // namespace drover::serve
