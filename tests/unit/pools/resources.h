#pragma once

#include <string>
#include <vector>

#include "api/older_kinds.h"
#include "base/yaml.h"
#include "discovery/cluster_rules.h"
#include "tests/support/check.h"

namespace drover::pools {

template <class T>
T from_yaml(std::string_view text) {
  return must(kube::decode<T>(must(yaml::parse(text))));
}

// A namespace's resources, each younger than the one before.
class Resources {
 public:
  Resources& pool(const std::string& name, std::string_view spec = "{}") {
    pools_.push_back(discovery::shape_of(make<api::InferencePool>(name, spec)));
    return *this;
  }

  Resources& alpha_pool(const std::string& name, std::string_view spec = "{}") {
    pools_.push_back(
        discovery::shape_of(make<api::Alpha2Pool>(name, spec), api::Alpha2Pool::resource));
    return *this;
  }

  Resources& server_pool(const std::string& name, std::string_view spec = "{}") {
    pools_.push_back(discovery::shape_of(make<api::LlmServerPool>(name, spec), 8000));
    return *this;
  }

  template <class T>
  Resources& add(const std::string& name, std::string_view spec) {
    std::ranges::move(discovery::attachments_of(make<T>(name, spec), T::resource),
                      std::back_inserter(attachments_));
    return *this;
  }

  Resources& rewrite(const std::string& name, std::string_view rules) {
    return add<api::InferenceModelRewrite>(
        name, fmt::format("{{poolRef: {{name: p}}, rules: {}}}", rules));
  }

  discovery::Resolution resolved() const { return discovery::resolve(pools_, attachments_); }

 private:
  template <class T>
  T make(const std::string& name, std::string_view spec) {
    T object = from_yaml<T>(fmt::format("spec: {}", spec));
    object.metadata = {.name = name,
                       .ns = "a",
                       .uid = fmt::format("{}/{}", T::resource.group, name),
                       .generation = 2,
                       .creation_timestamp = WallTime(++made_ * 1s)};
    return object;
  }

  std::vector<discovery::PoolShape> pools_;
  std::vector<discovery::Attachment> attachments_;
  int made_ = 0;
};

}  // namespace drover::pools
