#include "artifacts/identity.h"

#include <algorithm>

#include "artifacts/bucket_page.h"
#include "artifacts/web.h"
#include "base/files.h"
#include "base/text.h"
#include "kube/json_text.h"
#include "net/proxy.h"

namespace drover::artifacts {
namespace {

constexpr Duration issuer_timeout = 10s;
constexpr std::size_t max_pass_size = 64U << 10U;
// Google's server gives out the same token until about four minutes before its end.
constexpr Duration renewal_margin = 3min;
// A clock that is ahead must not have every request ask for a pass of its own.
constexpr Duration shortest_lifetime = 1s;
constexpr Duration longest_lifetime = 12h;

std::string variable(const Environment& environment, std::initializer_list<std::string_view> keys) {
  return setting(settings_of(environment), keys);
}

// Read anew each time, since the kubelet replaces it.
Outcome<std::string> token_in_file(const std::string& path) {
  const auto text = read_file(path, max_pass_size);
  if (!text) return problem(Problem::Kind::denied, "{}", text.error().message);
  return std::string(trim(*text));
}

// Where a pod's token may be sent without TLS.
bool is_credential_agent(const std::string& host) {
  if (host == "localhost" || host == "::1") return true;
  if (host.starts_with("127.")) return net::SocketAddress::from_numeric({host, 80}).has_value();
  return host == "169.254.170.23" || host == "169.254.170.2" || host == "fd00:ec2::23";
}

Outcome<net::Request> request_for_pass(Identity::Kind kind, const net::Url& issuer,
                                       const Environment& environment) {
  net::Request request{.target = fmt::format("{}{}{}", issuer.path.empty() ? "/" : issuer.path,
                                             issuer.query.empty() ? "" : "?", issuer.query),
                       .headers = {{"Host", authority_of(issuer)}}};
  if (kind == Identity::Kind::google) {
    request.headers.emplace_back("Metadata-Flavor", "Google");
    return request;
  }
  if (kind == Identity::Kind::container) {
    const std::string file = variable(environment, {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"});
    const auto token = file.empty() ? variable(environment, {"AWS_CONTAINER_AUTHORIZATION_TOKEN"})
                                    : token_in_file(file);
    if (!token) return Setback(token.error());
    if (!token->empty()) request.headers.emplace_back("Authorization", *token);
    return request;
  }
  const auto token = token_in_file(variable(environment, {"AWS_WEB_IDENTITY_TOKEN_FILE"}));
  if (!token) return Setback(token.error());
  const std::string session = variable(environment, {"AWS_ROLE_SESSION_NAME"});
  request.method = "POST";
  request.headers.emplace_back("Content-Type", "application/x-www-form-urlencoded");
  request.body = fmt::format(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}&RoleSessionName={}"
      "&WebIdentityToken={}",
      net::percent_encode(variable(environment, {"AWS_ROLE_ARN"})),
      net::percent_encode(session.empty() ? "drover" : session), net::percent_encode(*token));
  return request;
}

Problem refusal_of_pass(const net::Fetched& answer) {
  Problem found = status_problem(answer.head, xml_text(answer.body, "Code"));
  // STS says these with 400.
  if (found.code == "Throttling" || found.code == "IDPCommunicationError") {
    found.kind = Problem::Kind::transient;
  }
  if (found.kind != Problem::Kind::transient) found.kind = Problem::Kind::denied;
  return {.kind = found.kind, .message = found.message, .retry_after = found.retry_after};
}

}  // namespace

Outcome<Pass> read_pass(Identity::Kind kind, std::string_view body) {
  const bool is_xml = kind == Identity::Kind::web_identity;
  const auto json = kube::parse_json(body).value_or(nullptr);
  const auto field = [&](std::string_view name) {
    return is_xml ? xml_text(body, name)
                  : std::string(kube::string_at(json, fmt::format("/{}", name)));
  };
  Pass pass;
  if (kind == Identity::Kind::google) {
    pass.bearer = field("access_token");
    if (pass.bearer.empty()) return transient("its answer holds no token");
    const auto* seconds = json.get_object().if_contains("expires_in");
    if (seconds != nullptr && seconds->is_int64()) {
      pass.lifetime =
          std::chrono::seconds(std::clamp<std::int64_t>(seconds->get_int64(), 0, 86400));
    }
    return pass;
  }
  pass.key = {field("AccessKeyId"), field("SecretAccessKey"),
              field(is_xml ? "SessionToken" : "Token")};
  if (pass.key.id.empty() || pass.key.secret.empty()) return transient("its answer holds no keys");
  const auto expiry = parse_timestamp(field("Expiration"));
  pass.lifetime = expiry ? *expiry - wall_now() : longest_lifetime;
  return pass;
}

Outcome<std::unique_ptr<Identity>> Identity::of_aws(const Environment& environment,
                                                    std::string_view region) {
  if (!variable(environment, {"AWS_WEB_IDENTITY_TOKEN_FILE"}).empty() &&
      !variable(environment, {"AWS_ROLE_ARN"}).empty()) {
    std::string sts = variable(environment, {"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"});
    if (sts.empty()) {
      sts = fmt::format("sts.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
    }
    auto issuer = parse_endpoint(sts, "AWS_ENDPOINT_URL_STS");
    if (!issuer) return Setback(issuer.error());
    return std::make_unique<Identity>(Kind::web_identity, std::move(*issuer), environment);
  }
  const std::string agent = variable(environment, {"AWS_CONTAINER_CREDENTIALS_FULL_URI"});
  if (agent.empty()) return nullptr;
  auto issuer = net::Url::parse(agent);
  if (!issuer || (issuer->scheme != "https" &&
                  (issuer->scheme != "http" || !is_credential_agent(issuer->address.host)))) {
    return problem(Problem::Kind::denied,
                   "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or http to loopback or to "
                   "the node's agent");
  }
  return std::make_unique<Identity>(Kind::container, std::move(*issuer), environment);
}

Outcome<std::unique_ptr<Identity>> Identity::of_google(const Environment& environment) {
  const std::string host = variable(environment, {"GCE_METADATA_HOST"});
  auto issuer = parse_endpoint("http://" + (host.empty() ? "metadata.google.internal" : host),
                               "GCE_METADATA_HOST");
  if (!issuer || !issuer->path.empty()) {
    return problem(Problem::Kind::denied, "GCE_METADATA_HOST is not HOST or HOST:PORT");
  }
  issuer->path = "/computeMetadata/v1/instance/service-accounts/default/token";
  return std::make_unique<Identity>(Kind::google, std::move(*issuer), environment);
}

std::string Identity::name() const {
  if (kind_ == Kind::google) return "the pod's Google identity";
  if (kind_ == Kind::container) return "the pod's EKS Pod Identity";
  return "the pod's IAM role " + variable(environment_, {"AWS_ROLE_ARN"});
}

Task<Outcome<Pass>> Identity::ask() const {
  const auto request = request_for_pass(kind_, issuer_, environment_);
  if (!request) co_return Setback(request.error());
  net::Origin origin{.address = issuer_.address};
  // The others are on the node, where no proxy leads.
  if (kind_ == Kind::web_identity) {
    auto proxy = net::proxy_from_environment(issuer_, environment_);
    if (!proxy) co_return transient("{}", proxy.error().message);
    origin.proxy = net::shared(*proxy);
  }
  if (issuer_.scheme == "https") {
    auto tls = co_await in_thread([] { return net::TlsContext::client({}); });
    if (!tls) co_return transient("{}", tls.error().message);
    origin.tls = std::move(*tls);
  }
  net::HttpClient client(std::move(origin));
  const auto answer = co_await client.fetch(*request, issuer_timeout, max_pass_size);
  if (!answer) co_return transient("{}", answer.error().message);
  if (answer->head.status != 200) co_return Setback(refusal_of_pass(*answer));
  co_return read_pass(kind_, answer->body);
}

Task<Outcome<>> Identity::renew_if_due() {
  while (renewing_) co_await renewed_.wait();
  if (now() < renew_at_) co_return Outcome<>();
  renewing_ = true;
  const std::unique_ptr<Identity, void (*)(Identity*)> let_others_on(this, [](Identity* self) {
    self->renewing_ = false;
    self->renewed_.notify_all();
  });
  auto pass = co_await ask();
  if (pass) {
    pass_ = std::move(*pass);
    expires_at_ = now() + std::clamp(pass_.lifetime, shortest_lifetime, longest_lifetime);
  } else if (now() >= expires_at_) {
    co_return within(fmt::format("{}, at {}", name(), authority_of(issuer_)), pass.error());
  }
  renew_at_ = expires_at_ - std::min(renewal_margin, (expires_at_ - now()) / 2);
  co_return Outcome<>();
}

}  // namespace drover::artifacts
