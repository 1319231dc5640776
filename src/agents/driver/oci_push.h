#pragma once

#include <filesystem>
#include <string>

#include <boost/json/object.hpp>

#include "agents/driver/folders.h"
#include "agents/driver/registry.h"

namespace drover::driver {

// Pushes a run's files as one OCI artifact, a layer for each, which `oras pull` unpacks.
class OciPush {
 public:
  // From the OCI_ variables.
  static Result<OciPush> of(const Environment& environment);

  // Finds a wrong address, login or subject before the evaluation rather than after it.
  Task<Result<>> check();
  // Gives the artifact's reference, with its digest.
  Task<Result<std::string>> push(std::filesystem::path folder, FileSet files);

 private:
  explicit OciPush(Registry registry) : registry_(std::move(registry)) {}

  Task<Result<std::string>> begin_upload();
  Task<Result<boost::json::object>> push_blob(std::string_view type, std::string_view bytes);
  Task<Result<net::Fetched>> push_manifest(std::string tag, std::string_view type,
                                           std::string_view text);
  Task<Result<>> find_subject();
  Task<Result<>> list_as_referrer(boost::json::object descriptor);

  Registry registry_;
  std::string host_;
  std::string repository_;
  std::string tag_;
  std::string subject_name_;
  boost::json::object subject_;
};

}  // namespace drover::driver
