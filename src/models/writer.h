#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "models/caches.h"

namespace drover::models {

// Makes the writes of one owner's plans. Each waits a moment for the caches to show it, since the
// next plan counts replicas from them.
class Writer {
 public:
  explicit Writer(Caches& caches) : caches_(&caches) {}

  // Says whether one of these is someone else's, and takes over those that llmaz left. It fails
  // with a conflict if the owner turns out to have been deleted.
  Task<kube::ApiResult<Problem>> make_way(std::span<const Desired> objects, kube::Ref owner);

  // Sends nothing if the object is as we last left it.
  Task<kube::ApiResult<>> apply(const Desired& object);

  // Whether a cache still lacks a spec that we wrote less than a minute ago. A plan made from it
  // would undo that write.
  bool is_ahead_of_caches();

  // These succeed if the target is gone. An empty value removes the annotation.
  Task<kube::ApiResult<>> merge(kube::Ref target, boost::json::value change);
  Task<kube::ApiResult<>> annotate(kube::Ref target, std::string_view key, std::string_view value);
  Task<kube::ApiResult<>> remove(kube::Ref target, kube::DeleteOptions options = {});

  // With the Events that it deserves.
  template <kube::Kind T, class Status>
  Task<kube::ApiResult<>> report(const T& object, const Status& status) {
    if (status == object.status) return nothing_to_do();
    return write_status(kube::ref(object), kube::encode(status),
                        notices_for(object.status.conditions, status.conditions));
  }

 private:
  struct Applied {
    std::string intent;
    std::string uid;
    std::uint64_t edition = 0;
  };

  struct Unseen {
    kube::Ref object;
    std::int64_t generation = 0;
    Instant expiry = now() + 1min;
  };

  static Task<kube::ApiResult<>> nothing_to_do() { co_return {}; }
  Task<kube::ApiResult<>> confirm(kube::Ref owner);
  Task<kube::ApiResult<>> inherit_fields(kube::Ref target, const boost::json::value& stored);
  Task<kube::ApiResult<>> write_status(kube::Ref target, boost::json::value status,
                                       std::vector<kube::Notice> notices);

  Caches* caches_;
  std::map<std::string, Applied> applied_;  // By kind and name.
  std::vector<Unseen> unseen_;
};

}  // namespace drover::models
