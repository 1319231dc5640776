#include "artifacts/bucket_access.h"

#include <algorithm>

#include "artifacts/store.h"
#include "base/text.h"

namespace drover::artifacts {
namespace {

// What one place, the Secret or the environment, says of a store.
struct BucketSettings {
  AccessKey key;
  std::string endpoint;
  std::string region;
};

BucketSettings s3_settings(const Credentials& from) {
  return {.key = {setting(from, {"aws_access_key_id"}), setting(from, {"aws_secret_access_key"}),
                  setting(from, {"aws_session_token"})},
          .endpoint = setting(from, {"aws_endpoint_url_s3", "aws_endpoint_url"}),
          .region = setting(from, {"aws_region", "aws_default_region"})};
}

BucketSettings tos_settings(const Credentials& from) {
  return {.key = {setting(from, {"tos_access_key"}), setting(from, {"tos_secret_key"}),
                  setting(from, {"tos_session_key"})},
          .endpoint = setting(from, {"tos_endpoint"}),
          .region = setting(from, {"tos_region"})};
}

BucketSettings bucket_settings(const Download& job) {
  const auto read = job.source.scheme == Source::Scheme::tos ? tos_settings : s3_settings;
  BucketSettings chosen = read(job.credentials);
  // Names this short mean the store only in its own Secret.
  if (chosen.endpoint.empty()) chosen.endpoint = setting(job.credentials, {"endpoint"});
  if (chosen.region.empty()) chosen.region = setting(job.credentials, {"region"});

  const BucketSettings ambient = read(settings_of(job.environment));
  if (chosen.endpoint.empty()) chosen.endpoint = ambient.endpoint;
  if (chosen.region.empty()) chosen.region = ambient.region;
  // Whoever writes a Secret must not be able to have the pod's own keys used on their server.
  if (chosen.key.id.empty() && chosen.key.secret.empty() && chosen.endpoint == ambient.endpoint) {
    chosen.key = ambient.key;
  }
  return chosen;
}

// TOS speaks S3 at a host beside its own, tos-s3-REGION for tos-REGION, and never in path style.
void adapt_to_tos(BucketAccess& access) {
  std::string& host = access.endpoint->address.host;
  if (!host.starts_with("tos-") || !host.ends_with("volces.com")) return;
  if (!host.starts_with("tos-s3-")) host.insert(4, "s3-");
  access.path_style = false;
}

// A dot would not match the certificate, and the oldest buckets have names that DNS cannot hold.
bool fits_host_name(std::string_view name) {
  return std::ranges::all_of(name, [](char c) { return is_digit(c) || is_lower(c) || c == '-'; });
}

}  // namespace

bool is_region(std::string_view text) {
  return !text.empty() && text.size() < 64 &&
         std::ranges::all_of(
             text, [](char c) { return is_alphanumeric(c) || c == '-' || c == '_'; });
}

Outcome<BucketAccess> BucketAccess::of(const Download& job) {
  const bool tos = job.source.scheme == Source::Scheme::tos;
  BucketSettings settings = bucket_settings(job);
  if (settings.region.empty()) settings.region = tos ? "cn-beijing" : "us-east-1";
  if (!is_region(settings.region)) {
    return problem(Problem::Kind::denied, "{}_region is not the name of a region",
                   tos ? "tos" : "aws");
  }
  if (tos && settings.endpoint.empty())
    settings.endpoint = "tos-" + settings.region + ".volces.com";

  BucketAccess access{
      .bucket = job.source.container,
      .region = settings.region,
      .path_style = !settings.endpoint.empty() || !fits_host_name(job.source.container),
      .key = settings.key,
      .key_names =
          tos ? "TOS_ACCESS_KEY and TOS_SECRET_KEY" : "aws_access_key_id and aws_secret_access_key",
      .verify_etag = setting(job.credentials, {"aws_verify_etag"}) != "false"};
  if (access.key.id.empty() != access.key.secret.empty()) {
    return problem(Problem::Kind::denied, "only one of {} is set", access.key_names);
  }
  if (!settings.endpoint.empty()) {
    auto endpoint = parse_endpoint(settings.endpoint, tos ? "tos_endpoint" : "aws_endpoint_url");
    if (!endpoint) return Setback(endpoint.error());
    access.endpoint = std::move(*endpoint);
  }
  if (tos) adapt_to_tos(access);
  if (setting(job.credentials, {"aws_addressing_style"}) == "virtual") access.path_style = false;
  return access;
}

net::Url BucketAccess::url(std::string_view object) const {
  const std::string aws =
      fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  net::Url place = endpoint.value_or(net::Url{.scheme = "https", .address = {aws, 443}});
  if (path_style) {
    place.path += '/' + bucket;
  } else {
    place.address.host.insert(0, bucket + '.');
  }
  if (!object.empty() || !path_style) place.path += '/' + encode_path(object);
  return place;
}

}  // namespace drover::artifacts
