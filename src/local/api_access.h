#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <boost/json/object.hpp>

#include "kube/client.h"

namespace drover::local {

// One identity's way to the cluster's API server.
class ApiAccess {
 public:
  static Result<ApiAccess> open(const std::filesystem::path& kubeconfig, std::string field_manager);

  kube::Client& client() const { return *client_; }
  std::uint16_t port() const { return port_; }

  // A token of that ServiceAccount. `spec` is a TokenRequest's.
  Task<Result<std::string>> request_token(kube::Key account, boost::json::object spec) const;

  // A kubeconfig for this server, and for whom `user` names.
  std::string kubeconfig_for(boost::json::object user, std::string_view ns) const;

 private:
  ApiAccess() = default;

  std::uint16_t port_ = 0;
  std::string authority_;
  kube::Transport* transport_ = nullptr;  // The client owns it.
  std::unique_ptr<kube::Client> client_;
};

}  // namespace drover::local
