#include "models/child.h"

#include <algorithm>

#include <boost/json/serialize.hpp>
#include <xxhash.h>

#include "base/text.h"
#include "kube/json_text.h"
#include "models/replica.h"
#include "workload/marks.h"
#include "workload/render.h"

namespace drover::models {
namespace {

std::uint64_t hash_of(const boost::json::value& value) {
  const std::string text = boost::json::serialize(value);
  return XXH3_64bits(text.data(), text.size());
}

std::string refusal_in(const boost::json::value& conditions) {
  if (!conditions.is_array()) return "";
  for (const boost::json::value& each : conditions.get_array()) {
    if (kube::string_at(each, "/type") == "ReplicaFailure" &&
        kube::string_at(each, "/status") == "True")
      return std::string(kube::string_at(each, "/message"));
  }
  return "";
}

// Of several hosts, the leader's. Its workers may have no container of ours.
const boost::json::value& template_in(const boost::json::value& workload) {
  const auto& leader = kube::value_at(workload, "/spec/leaderWorkerTemplate/leaderTemplate");
  return leader.is_object() ? leader : kube::value_at(workload, "/spec/template");
}

std::string revision_in(const boost::json::value& pod) {
  const auto annotations = kube::decode<kube::Labels>(kube::value_at(pod, "/metadata/annotations"));
  return annotations ? std::string(kube::value_of(*annotations, revision_key)) : "";
}

}  // namespace

Result<Child> Child::read(const kube::Resource& resource, const boost::json::value& object) {
  auto metadata = kube::decode<kube::ObjectMeta>(kube::value_at(object, "/metadata"));
  if (!metadata) return wrap(metadata.error(), "metadata");
  metadata->annotations.erase("kubectl.kubernetes.io/last-applied-configuration");
  metadata->annotations.share();
  const auto count = [&](std::string_view pointer) {
    return std::clamp(kube::decode<std::int32_t>(kube::value_at(object, pointer)).value_or(0), 0,
                      workload::most_replicas + 1);
  };
  const auto generation = static_cast<std::uint64_t>(metadata->generation);
  return Child{.resource = resource,
               .metadata = std::move(*metadata),
               .edition = generation > 0 ? generation : hash_of(kube::value_at(object, "/spec")),
               .replicas = count("/spec/replicas"),
               .ready = count("/status/readyReplicas"),
               .spares_no_replica =
                   kube::value_at(object, "/spec/strategy/rollingUpdate/maxUnavailable") == 0,
               .revision = revision_in(template_in(object)),
               .image = std::string(workload::site_image_in(template_in(object))),
               .refusal = refusal_in(kube::value_at(object, "/status/conditions"))};
}

bool belongs_to(const kube::ObjectMeta& child, const kube::Ref& owner) {
  const kube::OwnerReference* controller = kube::controller_of(child);
  if (controller == nullptr)
    return kube::value_of(child.labels, workload::marks::service) == owner.key.name;
  return controller->name == owner.key.name && controller->kind == owner.resource.kind &&
         controller->api_version == owner.resource.api_version();
}

std::string digest_of(const boost::json::value& value) {
  return fmt::format("{:016x}", hash_of(value));
}

std::string child_name(std::string_view name, std::string_view suffix, std::size_t limit) {
  std::string whole = suffix.empty() ? std::string(name) : fmt::format("{}-{}", name, suffix);
  std::string plain = is_lower(whole.front()) ? "" : "m-";
  for (const char c : whole) plain += is_lower(to_lower(c)) || is_digit(c) ? to_lower(c) : '-';
  if (plain == whole && whole.size() <= limit && whole.back() != '-') return whole;
  constexpr std::size_t hash_length = 6;
  return fmt::format("{}-{}", truncate(plain, limit - hash_length - 1),
                     truncate(digest_of(boost::json::value(whole)), hash_length));
}

}  // namespace drover::models
