#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/plain_text.h"
#include "overview/explanation.h"
#include "overview/index.h"

// Follows an object to what keeps it from serving. All of it is pure, and `drover status` and
// `drover explain` share it, so they agree.
namespace drover::overview {

struct Finding {
  bool serves() const { return state == State::serving || state == State::degraded; }

  State state = State::serving;
  std::string reason;
  std::string message;
  std::vector<Link> chain;  // From the object that was asked about to the cause.
  std::optional<LogSource> log;
  std::string last_words;  // In place of a log that cannot be read.
};

// Puts an object at the start of the chain.
Finding through(std::string_view kind, const kube::ObjectMeta& object, std::string note,
                Finding rest);

Finding no_controller(const Index& index, std::string_view component);

// Whether an object that has no status, or an old one, is left so for want of a controller.
bool is_neglected(const Index& index, const kube::ObjectMeta& object, std::string_view component,
                  bool has_status);

Finding trace_deletion(const Index& index, const kube::ObjectMeta& object,
                       std::string_view component);

// From what the scheduler or managed capacity says of a pod that has no place.
Finding lack_of_room(std::string message);

// From what the API server says of a pod or an object that it refuses.
Finding refusal(std::string message);

// Its live pods but the providers, for which their requesters stand.
Pods replicas_of(const Index& index, const kube::ObjectMeta& service);
std::int32_t count_serving(const Index& index, const kube::ObjectMeta& service);

Finding trace(const Index& index, const api::NodeClaim& claim);
Finding trace(const Index& index, const api::Node& node);
Finding trace(const Index& index, const Pod& pod);
Finding trace(const Index& index, const api::Playground& playground);
Finding trace(const Index& index, const api::InferenceService& service);
Finding trace(const Index& index, const api::InferencePool& pool);
Finding trace(const Index& index, const api::OpenModel& model);
Finding trace(const Index& index, const api::ModelAdapter& adapter);
Finding trace(const Index& index, const api::InferenceModelRewrite& rewrite, std::string_view name);
Finding trace(const Index& index, const Job& job);
Finding trace(const Index& index, const api::QualityGate& gate);

// The best of the Playgrounds and the adapter that answer to a name, if there are any.
std::optional<Finding> trace_served(const Index& index, std::string_view ns, std::string_view name);

// Whether `a` is the better place for a request.
bool is_better(const Finding& a, const Finding& b);

}  // namespace drover::overview
