#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "discovery/cluster_rules.h"
#include "kube/listeners.h"
#include "kube/manager.h"

namespace drover::discovery {

// Which of a cluster's pools a process serves.
struct PoolScope {
  std::string ns;                                     // Empty for all namespaces.
  std::string name;                                   // Empty for every pool of every group.
  std::string group = "inference.networking.k8s.io";  // Of that one pool.

  // For a message that names the flag.
  static Result<> check_group(std::string_view group);
};

// Follows every kind of pool and attachment, and says what they mean in each namespace.
class Catalog {
 public:
  using Changes = kube::Listeners<const std::string&>;

  Catalog(kube::Manager& manager, PoolScope scope, std::int32_t llm_server_port = 8000);
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  Task<> wait_synced();

  std::shared_ptr<const Resolution> of(const std::string& ns);

  // False if the pool is outside our scope or of a kind that we may not read, so that its absence
  // from a Resolution proves nothing.
  bool can_see(const api::PoolRef& pool) const;

  // `call` gets the namespace of each change, and first each one that has anything already.
  [[nodiscard]] Changes::Handle on_change(const std::function<void(const std::string&)>& call);

 private:
  struct Contents {
    std::vector<PoolShape> pools;
    std::vector<Attachment> attachments;
  };
  struct Followed {
    kube::Reflector* informer;
    kube::Cache* cache;
    std::function<void(const std::string& ns, Contents& into)> collect;
    kube::Subscription subscription;
  };

  template <class T, class Add>
  void follow(kube::Informer<T>& informer, Add add);
  template <class T, class Convert>
  void follow_pools(kube::Manager& manager, Convert convert);
  template <class T>
  void follow_attachments(kube::Manager& manager);

  PoolScope scope_;
  std::map<std::string, std::shared_ptr<const Resolution>> resolved_;
  Changes changes_;
  std::vector<Followed> kinds_;
};

}  // namespace drover::discovery
