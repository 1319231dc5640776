#include "overview/objects.h"

#include <algorithm>
#include <array>

#include "kube/json_text.h"

namespace drover::overview {
namespace {

using boost::json::value;
using kube::string_at;

template <class T>
T part_at(const value& object, std::string_view pointer) {
  const value* found = kube::find_at(object, pointer);
  return found != nullptr ? kube::decode<T>(*found).value_or(T()) : T();
}

template <class T>
Result<> read_into(T& to, const value& object) {
  return kube::decode_into(kube::codec_of<T>(), object, &to);
}

Result<> read_into(Pod& to, const value& object) {
  return Pod::read(object).transform([&](Pod&& pod) { to = std::move(pod); });
}

Result<> read_into(api::InferenceService& to, const value& object) {
  auto done = read_into<api::InferenceService>(to, object);
  to.spec.workload_template.worker_template = boost::json::object();
  return done;
}

Result<> read_into(api::ModelAdapter& to, const value& object) {
  return read_into<api::ModelAdapter>(to, object).transform([&] { to.slim(); });
}

Result<> read_into(Job& to, const value& object) {
  auto done = read_into<api::LMEvalJob>(to, object);
  to.scores = api::read_scores(to.status.results);
  to.slim();
  return done;
}

Result<> read_into(Deployment& to, const value& object) {
  to = {.metadata = part_at<kube::ObjectMeta>(object, "/metadata"),
        .pod_labels = part_at<kube::ObjectMeta>(object, "/spec/template/metadata").labels,
        .wanted = part_at<std::int64_t>(object, "/spec/replicas"),
        .ready = part_at<std::int64_t>(object, "/status/readyReplicas")};
  for (const value& condition : items_at(object, "/status/conditions")) {
    if (string_at(condition, "/type") == "ReplicaFailure" &&
        string_at(condition, "/status") == "True")
      to.refusal = string_at(condition, "/message");
  }
  return {};
}

Result<> read_into(Warning& to, const value& object) {
  to.about = string_at(object, "/involvedObject/uid");
  to.reason = string_at(object, "/reason");
  to.message = string_at(object, "/message");
  for (const char* field : {"/eventTime", "/lastTimestamp", "/series/lastObservedTime"})
    to.time = std::max(to.time, parse_timestamp(string_at(object, field)).value_or(WallTime()));
  return {};
}

template <auto list>
constexpr Shelf shelf_for(const kube::Resource& resource, Shelf::Use use = Shelf::Use::always) {
  return {resource, use,
          [](Objects& to, const value& object) {
            Result<> done = read_into((to.*list).emplace_back(), object);
            if (!done) (to.*list).pop_back();
            return done;
          },
          [](Objects& of) { (of.*list).clear(); }};
}

constexpr std::array all_shelves{
    shelf_for<&Objects::playgrounds>(api::Playground::resource),
    shelf_for<&Objects::services>(api::InferenceService::resource),
    shelf_for<&Objects::pools>(api::InferencePool::resource),
    shelf_for<&Objects::adapters>(api::ModelAdapter::resource),
    shelf_for<&Objects::jobs>(api::LMEvalJob::resource),
    shelf_for<&Objects::gates>(api::QualityGate::resource),
    shelf_for<&Objects::pods>(Pod::resource),
    shelf_for<&Objects::nodes>(api::Node::resource),
    shelf_for<&Objects::claims>(api::NodeClaim::resource),
    shelf_for<&Objects::leases>(kube::Lease::resource),
    shelf_for<&Objects::models>(api::OpenModel::resource, Shelf::Use::names),
    shelf_for<&Objects::rewrites>(api::InferenceModelRewrite::resource, Shelf::Use::names),
    shelf_for<&Objects::deployments>(Deployment::resource, Shelf::Use::explanations),
    shelf_for<&Objects::warnings>(Warning::resource, Shelf::Use::explanations),
};

bool has_gap(const Objects& objects, const kube::Resource& resource, std::string_view reason) {
  const std::string name = resource_name(resource);
  return std::ranges::any_of(
      objects.gaps, [&](const Gap& gap) { return gap.resource == name && gap.reason == reason; });
}

}  // namespace

std::span<const Shelf> shelves() { return all_shelves; }

std::string resource_name(const kube::Resource& resource) {
  return fmt::format("{}{}{}", resource.plural, resource.group.empty() ? "" : ".", resource.group);
}

Result<> Objects::add(const value& object) {
  for (const Shelf& shelf : all_shelves) {
    if (shelf.resource.kind == string_at(object, "/kind") &&
        shelf.resource.api_version() == string_at(object, "/apiVersion"))
      return shelf.add(*this, object);
  }
  return fail("the kind {:?} is not read", string_at(object, "/kind"));
}

bool Objects::knows(const kube::Resource& resource) const {
  return !has_gap(*this, resource, "Forbidden") && !has_gap(*this, resource, "Failed");
}

Result<> Objects::check_sight() const {
  const bool is_blind = std::ranges::all_of(all_shelves, [&](const Shelf& shelf) {
    const kube::Resource& kind = shelf.resource;
    return !kind.namespaced || shelf.use != Shelf::Use::always || kind == kube::Lease::resource ||
           has_gap(*this, kind, "Forbidden") || has_gap(*this, kind, "NotInstalled");
  });
  if (!is_blind) return {};
  return fail("you may not list pods or models in {}: name a namespace of yours with -n",
              ns.empty() ? "all namespaces" : "the namespace " + ns);
}

}  // namespace drover::overview
