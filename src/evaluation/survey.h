#pragma once

#include "evaluation/caches.h"
#include "evaluation/observed.h"
#include "kube/transport.h"

namespace drover::evaluation {

inline constexpr std::string_view resume_claim_suffix = "cache";

// An object of the job's namespace without which its pod cannot start.
struct Dependency {
  const kube::Resource* resource = nullptr;
  std::string name;

  bool operator==(const Dependency&) const = default;
};

std::vector<Dependency> dependencies_of(const boost::json::object& pod);

// Works out a job's Launch. It writes nothing.
class Survey {
 public:
  Survey(kube::Client& client, kube::Transport& api, const Caches& caches, const Observed& seen)
      : client_(&client), api_(&api), caches_(&caches), seen_(&seen), job_(seen.job.get()) {}

  // `no_claim` is why there can be no claim for the cache, if that is known.
  Task<kube::ApiResult<Launch>> run(std::string no_claim);

 private:
  Task<kube::ApiResult<boost::json::value>> send(net::Request request);
  Task<kube::ApiResult<std::optional<kube::ObjectMeta>>> find(const kube::Resource& resource,
                                                              std::string name);
  Task<kube::ApiResult<>> find_resume_claim(Surroundings& around);
  Task<kube::ApiResult<>> read_authorities(Surroundings& around);
  Task<kube::ApiResult<>> provide_claim(boost::json::object claim);
  Task<kube::ApiResult<>> provide_authorities(boost::json::object wanted);
  Task<kube::ApiResult<>> check_dependencies();
  Task<> try_pod();
  Task<kube::ApiResult<>> fill();
  void describe_pod(const Rendered& rendered);
  void add_creation(std::string_view purpose, const kube::Resource& resource,
                    boost::json::object object);

  kube::Client* client_;
  kube::Transport* api_;
  const Caches* caches_;
  const Observed* seen_;
  const api::LMEvalJob* job_;
  std::string no_claim_;
  std::vector<Dependency> provided_;
  Launch launch_;
};

}  // namespace drover::evaluation
