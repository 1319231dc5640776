#pragma once

#include <optional>
#include <string>
#include <vector>

#include "overview/explanation.h"
#include "overview/pod.h"
#include "overview/read.h"

namespace drover::overview {

struct Diagnosis {
  Explanation explanation;  // Its log is only what the pod's status has.
  std::optional<LogSource> log;
};

// An unknown name is an error of the cause `not_found`, which suggests others.
Result<Diagnosis> diagnose(const Objects& objects, std::string_view name);

// Reads what `diagnose` needs, and then the end of the log. NAMESPACE::NAME outranks `reach.ns`.
Task<Result<Explanation>> explain(kube::Client* client, kube::Transport* transport, Reach reach,
                                  std::string name);

// For completion: the names that start with `prefix`, each with its kind.
std::vector<std::pair<std::string, std::string>> names_from(const Objects& objects,
                                                            std::string_view prefix);

}  // namespace drover::overview
