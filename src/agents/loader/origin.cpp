#include "agents/loader/origin.h"

#include <algorithm>

#include "artifacts/bucket_access.h"
#include "artifacts/web.h"
#include "base/log.h"
#include "base/text.h"

namespace drover::agents::loader {
namespace {

using artifacts::Credentials;
using artifacts::Identity;
using artifacts::Outcome;
using artifacts::Problem;
using artifacts::Setback;
using artifacts::setting;

// A pod's metadata server may need a moment, and outside Google there is none.
constexpr int metadata_attempts = 4;

// "the key HF_TOKEN of the Secret modelhub-secret", or outside a pod just "HF_TOKEN".
std::string where_to_set(const Environment& environment, std::string_view keys,
                         std::string_view usual_secret) {
  const std::string chosen = value_of(environment, "DROVER_TOKEN_SECRET");
  const auto [secret, key] = cut(chosen, "/").value_or(std::pair(std::string_view(chosen), keys));
  const std::string_view plural = key.contains(' ') ? "s" : "";
  if (!chosen.empty()) return fmt::format("the key{} {} of the Secret {}", plural, key, secret);
  if (!environment.contains("DROVER_MODEL_DIR")) return std::string(keys);
  if (usual_secret.empty()) {
    return fmt::format("the key {} of a Secret that drover.dev/token-secret names", keys);
  }
  return fmt::format("the key{} {} of the Secret {}", plural, keys, usual_secret);
}

Outcome<Origin> hub_origin(const Model& model, const artifacts::Download& job) {
  const bool scope = model.provider == Model::Provider::modelscope;
  auto store = scope ? artifacts::modelscope_store(job) : artifacts::hub_store(job);
  if (!store) return Setback(store.error());
  const std::vector<std::string> identity = (*store)->identity();  // Scheme, host, path, token.
  const std::string page = fmt::format("{}://{}{}/{}", identity.at(0), identity.at(1),
                                       scope ? "/models" : identity.at(2), model.source.container);
  return Origin{
      .store = std::move(*store),
      .address = page,
      .caller = {.credential = scope ? where_to_set(job.environment, "MODELSCOPE_API_TOKEN", "")
                                     : where_to_set(job.environment, "HF_TOKEN", "modelhub-secret"),
                 .has_credential = !identity.at(3).empty(),
                 .licence_page = page}};
}

// OSS speaks S3 at s3.oss-REGION.aliyuncs.com, and only with the bucket in the host's name.
Outcome<Credentials> oss_as_s3(const Model& model, const Credentials& given) {
  std::string endpoint = setting(given, {"OSS_ENDPOINT"});
  if (endpoint.empty()) endpoint = model.oss_endpoint;
  auto url = artifacts::parse_endpoint(endpoint, "the endpoint in oss://BUCKET.ENDPOINT/PATH");
  if (!url) return Setback(url.error());
  std::string& host = url->address.host;
  if (host.starts_with("oss-") && host.ends_with(".aliyuncs.com")) host.insert(0, "s3.");
  std::string region = setting(given, {"OSS_REGION"});
  if (region.empty() && host.starts_with("s3.oss-")) {
    region = host.substr(7, std::min(host.find("-internal."), host.find('.', 7)) - 7);
  }
  const bool is_numeric = net::SocketAddress::from_numeric(url->address).has_value();
  return Credentials{{"aws_access_key_id", setting(given, {"OSS_ACCESS_KEY_ID"})},
                     {"aws_secret_access_key", setting(given, {"OSS_ACCESS_KEY_SECRET"})},
                     {"aws_session_token", setting(given, {"OSS_SESSION_TOKEN"})},
                     {"aws_endpoint_url", artifacts::url_without_query(*url)},
                     {"aws_region", region},
                     {"aws_addressing_style", is_numeric ? "path" : "virtual"},
                     {"aws_verify_etag", "false"}};
}

Credentials gcs_as_s3(const Credentials& given) {
  std::string endpoint = setting(given, {"STORAGE_EMULATOR_HOST"});
  if (!endpoint.empty() && !endpoint.contains("://")) endpoint.insert(0, "http://");
  // Without keys that is the pod's S3 server, which must not get its Google token.
  if (endpoint.empty() && !setting(given, {"AWS_ACCESS_KEY_ID"}).empty()) {
    endpoint = setting(given, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  }
  return {{"aws_access_key_id", setting(given, {"AWS_ACCESS_KEY_ID"})},
          {"aws_secret_access_key", setting(given, {"AWS_SECRET_ACCESS_KEY"})},
          {"aws_endpoint_url", endpoint.empty() ? "https://storage.googleapis.com" : endpoint},
          {"aws_region", "auto"},
          {"aws_verify_etag", "false"}};
}

Outcome<artifacts::BucketAccess> access_to(const Model& model, const Environment& environment,
                                           const Caller& caller) {
  Outcome<Credentials> settings = artifacts::settings_of(environment);
  // An adapter's Secret has these in lower case. In capitals they are the engine's own.
  settings->erase("ENDPOINT");
  settings->erase("REGION");
  if (model.provider == Model::Provider::gcs) settings = gcs_as_s3(*settings);
  if (model.provider == Model::Provider::oss) settings = oss_as_s3(model, *settings);
  if (!settings) return Setback(settings.error());
  if (setting(*settings, {"aws_access_key_id"}).empty() !=
      setting(*settings, {"aws_secret_access_key"}).empty()) {
    return artifacts::problem(Problem::Kind::denied, "only one of {} is set", caller.credential);
  }
  return artifacts::BucketAccess::of(
      {.source = model.source, .credentials = std::move(*settings), .environment = {}});
}

// Null if no metadata server gives a token, and `caller` then says why.
Task<Outcome<std::unique_ptr<Identity>>> google_identity(const artifacts::Download& job,
                                                         Caller& caller) {
  auto identity = Identity::of_google(job.environment);
  if (!identity) co_return identity;
  artifacts::Retries retries({.attempts = std::min(metadata_attempts, job.patience.attempts)});
  while (true) {
    const auto renewed = co_await (*identity)->renew_if_due();
    if (renewed) co_return identity;
    if (co_await retries.pause_after(renewed.error())) continue;
    caller.identity_fault = renewed.error().message;
    log::warn("going on without credentials", {{"why", caller.identity_fault}});
    co_return nullptr;
  }
}

Verdict hub_denial(const Problem& problem, const Caller& caller) {
  const bool gated = problem.code == "GatedRepo";
  if (!caller.has_credential && gated) {
    return {"TokenRequired",
            fmt::format("the model is gated. Accept its licence at {}, and put a token of that "
                        "account in {}",
                        caller.licence_page, caller.credential)};
  }
  if (!caller.has_credential) {
    return {
        "TokenRequired",
        fmt::format("the model is private or does not exist. Check its id, or put a token in {}",
                    caller.credential)};
  }
  if (problem.status == 401) {
    return {"TokenRejected",
            fmt::format("the hub does not accept the token in {}{}", caller.credential,
                        problem.code == "RepoNotFound" ? ", or the model does not exist" : "")};
  }
  if (gated) {
    return {"LicenseNotAccepted",
            fmt::format("the model is gated. Accept its licence at {} with the account of the "
                        "token in {}, and wait for approval if it needs one",
                        caller.licence_page, caller.credential)};
  }
  return {"AccessDenied",
          fmt::format("the token in {} may not read the model. Check its permissions, and any "
                      "licence at {}",
                      caller.credential, caller.licence_page)};
}

Verdict bucket_denial(const Problem& problem, const Caller& caller) {
  if (problem.status == 301 || problem.code == "AuthorizationHeaderMalformed") {
    return {"AccessDenied", "check the region and the endpoint"};
  }
  if (!caller.identity.empty()) {
    return {"AccessDenied", fmt::format("let {} list and read the path", caller.identity)};
  }
  if (caller.has_credential) {
    return {"AccessDenied",
            fmt::format("check {}, and that they may list and read the path", caller.credential)};
  }
  return {"AccessDenied",
          fmt::format("the request was anonymous. Set {}, or give the pod a cloud identity{}",
                      caller.credential,
                      caller.identity_fault.empty() ? "" : " (" + caller.identity_fault + ")")};
}

}  // namespace

Task<Outcome<Origin>> Origin::of(const Model& model, const artifacts::Download& job) {
  if (model.is_on_hub()) co_return hub_origin(model, job);
  Origin origin;
  origin.caller.credential =
      model.provider == Model::Provider::oss
          ? where_to_set(job.environment, "OSS_ACCESS_KEY_ID and OSS_ACCESS_KEY_SECRET",
                         "oss-access-secret")
          : where_to_set(job.environment, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                         "aws-access-secret");
  auto access = access_to(model, job.environment, origin.caller);
  if (!access) co_return Setback(access.error());
  origin.address = artifacts::url_without_query(access->url(""));
  origin.caller.has_credential = !access->key.id.empty();

  Outcome<std::unique_ptr<Identity>> identity;
  if (access->key.id.empty() && model.provider == Model::Provider::s3) {
    identity = Identity::of_aws(job.environment, access->region);
  } else if (access->key.id.empty() && model.provider == Model::Provider::gcs) {
    identity = co_await google_identity(job, origin.caller);
  }
  if (!identity) co_return Setback(identity.error());
  if (*identity) origin.caller.identity = (*identity)->name();
  origin.store =
      artifacts::bucket_store(std::move(*access), model.source.path, std::move(*identity));
  co_return origin;
}

Verdict verdict_on(const Problem& problem, const Model& model, const Caller& caller) {
  const bool denied = problem.kind == Problem::Kind::denied || problem.status == 401;
  Verdict verdict{"DownloadFailed", problem.message};
  if (denied && problem.status != 0) {
    verdict = model.is_on_hub() ? hub_denial(problem, caller) : bucket_denial(problem, caller);
    verdict.message =
        fmt::format("the server answered {}{}: {}", problem.status,
                    problem.code.empty() ? "" : " (" + problem.code + ")", verdict.message);
  } else if (denied && !model.is_on_hub()) {
    verdict.reason = "AccessDenied";
  } else if (problem.kind == Problem::Kind::not_found) {
    verdict.reason = "ModelFilesNotFound";
    // Hubs tell nobody which private models exist.
    if (model.is_on_hub() && problem.status == 404 &&
        (problem.code.empty() || problem.code == "RepoNotFound")) {
      verdict.message += fmt::format(
          ": check the model's id and revision. A private one needs a token that may read it, in "
          "{}",
          caller.credential);
    }
  }
  verdict.message = fmt::format("{}: {}", model.shown(), verdict.message);
  return verdict;
}

}  // namespace drover::agents::loader
