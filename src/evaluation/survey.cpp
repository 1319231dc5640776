#include "evaluation/survey.h"

#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "api/secret.h"
#include "evaluation/kueue/manifest.h"
#include "evaluation/marks.h"
#include "kube/json_text.h"
#include "kube/requests.h"
#include "net/client.h"

namespace drover::evaluation {
namespace {

using kube::ApiFailure;
using kube::ApiResult;

constexpr std::size_t most_dependencies = 64;
constexpr std::size_t longest_reply = 8U << 20U;
constexpr std::string_view resume_claim_size = "1Gi";

// The fields of a pod that name another object.
struct Mention {
  std::string_view field;
  std::string_view name_at;
  const kube::Resource* resource;
};
constexpr std::array mentions{Mention{"persistentVolumeClaim", "/claimName", &Claim::resource},
                              Mention{"configMap", "/name", &api::ConfigMap::resource},
                              Mention{"configMapKeyRef", "/name", &api::ConfigMap::resource},
                              Mention{"configMapRef", "/name", &api::ConfigMap::resource},
                              Mention{"secret", "/secretName", &api::Secret::resource},
                              Mention{"secret", "/name", &api::Secret::resource},
                              Mention{"secretKeyRef", "/name", &api::Secret::resource},
                              Mention{"secretRef", "/name", &api::Secret::resource}};

void note_mention(std::string_view field, const boost::json::value& value,
                  std::vector<Dependency>& into) {
  const auto* optional = value.is_object() ? value.get_object().if_contains("optional") : nullptr;
  if (optional != nullptr && *optional == true) return;
  for (const Mention& mention : mentions) {
    if (mention.field != field) continue;
    Dependency found{mention.resource, std::string(kube::string_at(value, mention.name_at))};
    if (!found.name.empty() && !std::ranges::contains(into, found) &&
        into.size() < most_dependencies)
      into.push_back(std::move(found));
  }
}

std::string name_in(const boost::json::object& object) {
  return std::string(kube::string_at(object.at("metadata"), "/name"));
}

}  // namespace

std::vector<Dependency> dependencies_of(const boost::json::object& pod) {
  std::vector<Dependency> found;
  std::deque<const boost::json::value*> left{&pod.at("spec")};
  for (; !left.empty(); left.pop_front()) {
    if (const auto* list = left.front()->if_array()) {
      for (const boost::json::value& each : *list) left.push_back(&each);
    } else if (const auto* fields = left.front()->if_object()) {
      for (const auto& each : *fields) {
        note_mention(each.key(), each.value(), found);
        left.push_back(&each.value());
      }
    }
  }
  return found;
}

// For the two kinds of request that the client has no verb for.
Task<ApiResult<boost::json::value>> Survey::send(net::Request request) {
  const auto reply = co_await api_->send(request, 30s);
  if (!reply) co_return ApiFailure(reply.error());
  const Instant deadline = now() + 30s;
  std::string text;
  while (text.size() < longest_reply) {
    const auto piece = co_await (*reply)->read(deadline);
    if (!piece) co_return ApiFailure(piece.error());
    if (piece->empty()) break;
    text += *piece;
  }
  boost::json::value body = kube::parse_json(text).value_or(nullptr);
  if ((*reply)->status >= 300)
    co_return ApiFailure(kube::ApiError::from_status(body, (*reply)->status));
  co_return body;
}

// Only metadata is asked for, so no Secret's data comes here.
Task<ApiResult<std::optional<kube::ObjectMeta>>> Survey::find(const kube::Resource& resource,
                                                              std::string name) {
  const auto path = kube::object_path(resource, {job_->metadata.ns, std::move(name)});
  if (!path) co_return std::nullopt;
  net::Request request{.target = *path};
  request.headers.emplace_back("Accept",
                               "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
  const auto found = co_await send(std::move(request));
  if (!found && found.error().not_found()) co_return std::nullopt;
  if (!found) co_return ApiFailure(found.error());
  co_return kube::decode<Claim>(*found).transform(
      [](Claim read) { return std::optional(std::move(read.metadata)); });
}

void Survey::add_creation(std::string_view purpose, const kube::Resource& resource,
                          boost::json::object object) {
  const kube::Ref target{resource, {job_->metadata.ns, name_in(object)}};
  launch_.groundwork.push_back({purpose, Step::Verb::create, target, std::move(object)});
}

Task<ApiResult<>> Survey::find_resume_claim(Surroundings& around) {
  if (!wants_resume_claim(*job_) || !no_claim_.empty()) co_return {};
  const std::string name = child_name(*job_, resume_claim_suffix);
  const auto found = co_await find(Claim::resource, name);
  if (!found && found.error().code != 403) co_return ApiFailure(found.error());
  if (!found) {
    no_claim_ = "Drover may not read claims";
  } else if (const auto& claim = *found) {
    // That of an earlier job of this name is about to be collected.
    const kube::OwnerReference* owner = kube::controller_of(*claim);
    const bool is_ours = is_controlled_by(*claim, job_->metadata.uid);
    if (claim->deletion_timestamp ||
        (!is_ours && owner != nullptr && owner->name == job_->metadata.name &&
         owner->kind == api::LMEvalJob::resource.kind)) {
      launch_.obstacle = fmt::format("the claim {} is being deleted", name);
    } else if (!is_ours) {
      no_claim_ = fmt::format("the claim {} is not the job's", name);
    }
  } else if (caches_->has_default_storage()) {
    boost::json::object wanted = owned_claim(*job_, name, resume_claim_size);
    metadata_in(wanted, "labels")[marks::watched] = kube::label_value_for(job_->metadata.name);
    add_creation("create cache", Claim::resource, std::move(wanted));
    launch_.groundwork.back().dispensable = true;
  } else {
    no_claim_ = "the cluster has no default StorageClass";
  }
  if (!no_claim_.empty()) co_return {};
  around.resume_claim = name;
  provided_.push_back({&Claim::resource, name});
  co_return {};
}

Task<ApiResult<>> Survey::read_authorities(Surroundings& around) {
  for (const std::string_view name : std::array{trusted_ca_name, service_ca_name}) {
    const kube::Key key{job_->metadata.ns, std::string(name)};
    auto found = co_await client_->get<api::ConfigMap>(key);
    if (!found && !found.error().not_found()) co_return ApiFailure(found.error());
    if (found) around.ca_config_maps.emplace(name, std::move(found->data));
  }
  co_return {};
}

Task<ApiResult<>> Survey::provide_claim(boost::json::object claim) {
  const std::string name = name_in(claim);
  provided_.push_back({&Claim::resource, name});
  const auto found = co_await find(Claim::resource, name);
  if (!found) co_return ApiFailure(found.error());
  if (const auto& stored = *found) {
    if (stored->deletion_timestamp || !is_controlled_by(*stored, job_->metadata.uid))
      launch_.obstacle = fmt::format("the claim {} is being deleted, or is not the job's", name);
  } else {
    add_creation("create claim", Claim::resource, std::move(claim));
  }
  co_return {};
}

Task<ApiResult<>> Survey::provide_authorities(boost::json::object wanted) {
  const kube::Key key{job_->metadata.ns, name_in(wanted)};
  provided_.push_back({&api::ConfigMap::resource, key.name});
  const auto stored = co_await client_->get<api::ConfigMap>(key);
  if (!stored && !stored.error().not_found()) co_return ApiFailure(stored.error());
  if (!stored) {
    add_creation("create authorities", api::ConfigMap::resource, std::move(wanted));
  } else if (!is_controlled_by(stored->metadata, job_->metadata.uid)) {
    launch_.obstacle = fmt::format("the ConfigMap {} is not the job's", key.name);
  } else if (kube::encode(stored->data) != wanted["data"]) {
    launch_.groundwork.push_back({"update authorities", Step::Verb::patch, kube::ref(*stored),
                                  boost::json::object{{"data", wanted["data"]}}});
  }
  co_return {};
}

Task<ApiResult<>> Survey::check_dependencies() {
  for (const Dependency& each : dependencies_of(launch_.pod)) {
    if (std::ranges::contains(provided_, each)) continue;
    const auto found = co_await find(*each.resource, each.name);
    if (!found && found.error().code == 403) continue;  // The pod's status will tell.
    if (!found) co_return ApiFailure(found.error());
    if (found->has_value()) continue;
    launch_.obstacle = fmt::format("there is no {} {}", each.resource->kind, each.name);
    break;
  }
  co_return {};
}

// So that a pod which could never be created takes no quota.
Task<> Survey::try_pod() {
  net::Request request{
      .method = "POST",
      .target = fmt::format("/api/v1/namespaces/{}/pods?dryRun=All", job_->metadata.ns),
      .body = boost::json::serialize(launch_.pod)};
  request.headers.emplace_back("Content-Type", "application/json");
  const auto tried = co_await send(std::move(request));
  if (!tried && tried.error().code == 422)
    launch_.objection = {"InvalidSpec", tried.error().message};
}

void Survey::describe_pod(const Rendered& rendered) {
  using enum kube::Notice::Type;
  launch_.pod = rendered.pod;
  launch_.notices.push_back({normal, "PodCreation", "CreatePod", "created the job's pod"});
  for (const std::string& each : rendered.ignored)
    launch_.notices.push_back({warning, "Ignored", "CreatePod", each});
  metadata_in(launch_.pod, "labels")[marks::watched] = kube::label_value_for(job_->metadata.name);
  boost::json::object& notes = metadata_in(launch_.pod, "annotations");
  if (!seen_->model_identity.empty()) notes[marks::model] = seen_->model_identity;
  if (!rendered.refused.empty()) {
    const std::string names = fmt::to_string(fmt::join(rendered.refused, " and "));
    notes[marks::refused] = names;
    launch_.notices.push_back(
        {warning, "PermissionRefused", "CreatePod", "the cluster refuses " + names});
  }
  if (rendered.resumes) return;
  const std::string why = "another pod would start from nothing, since " +
                          (no_claim_.empty() ? "the job has opted out" : no_claim_);
  notes[marks::no_resume] = why;
  if (!no_claim_.empty()) launch_.notices.push_back({warning, "CannotResume", "CreatePod", why});
}

Task<ApiResult<>> Survey::fill() {
  const Settings settings = caches_->settings();
  Surroundings around = caches_->surroundings_of(*job_);
  ApiResult<> done = co_await find_resume_claim(around);
  if (done && wants_ca_bundle(*job_, settings)) done = co_await read_authorities(around);
  if (!done) co_return done;
  api::LMEvalJob as_written = *job_;
  as_written.metadata.annotations.erase(marks::record);
  const auto rendered = render(as_written, settings, around);
  if (!rendered) {
    launch_.objection = rendered.error();
    co_return {};
  }
  describe_pod(*rendered);
  if (rendered->claim) done = co_await provide_claim(*rendered->claim);
  if (done && rendered->ca_config_map)
    done = co_await provide_authorities(*rendered->ca_config_map);
  if (done) done = co_await check_dependencies();
  if (launch_.obstacle.empty()) launch_.obstacle = caches_->change_under_way(*job_);
  if (seen_->pod) {
    launch_.obstacle = fmt::format("there is a pod {} that is not the job's", job_->metadata.name);
  } else if (!kueue::queue_of(*job_).empty() &&
             std::ranges::none_of(seen_->kueue.workloads, &kueue::Workload::holds_quota)) {
    co_await try_pod();
  }
  co_return done;
}

Task<ApiResult<Launch>> Survey::run(std::string no_claim) {
  no_claim_ = std::move(no_claim);
  const auto done = co_await fill();
  if (!done && done.error().code != 403) co_return ApiFailure(done.error());
  if (!done) launch_.obstacle = done.error().message;
  co_return std::move(launch_);
}

}  // namespace drover::evaluation
