#pragma once

#include <string>
#include <vector>

#include "eval/manifests.h"
#include "eval/terminal.h"
#include "kube/client.h"

namespace drover::eval {

// The LMEvalJobs of one namespace. Each call waits out an API server that is briefly away.
class Jobs {
 public:
  Jobs(kube::Client& client, std::string ns, Console& console)
      : client_(&client), ns_(std::move(ns)), console_(&console) {}

  // Afterwards the job owns the ConfigMaps. If there is no job, they are removed again.
  Task<Result<api::LMEvalJob>> submit(Manifests manifests);

  Task<Result<api::LMEvalJob>> get(std::string name);
  Task<Result<std::vector<api::LMEvalJob>>> list();  // Oldest first.

  // Shows what it does until it ends, however it ends.
  Task<Result<api::LMEvalJob>> follow(api::LMEvalJob job);

  // Only asks.
  Task<Result<>> cancel(api::LMEvalJob job);

 private:
  using Reply = kube::ApiResult<boost::json::value>;

  Task<Reply> insist(std::function<Task<Reply>()> call);
  Task<Reply> create(kube::Resource resource, boost::json::object object);
  Task<Result<api::LMEvalJob>> create_all(const Manifests* manifests, std::vector<kube::Ref>* maps);
  Task<Failure> explain(kube::ApiError error, std::string doing);

  kube::Client* client_;
  std::string ns_;
  Console* console_;
  bool has_answered_ = false;
};

}  // namespace drover::eval
