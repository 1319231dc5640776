#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/codec.h"

// What every Kubernetes object has, and the ways to point at one.
namespace drover::kube {

// Where a kind lives in the API. The views must last as long as the process.
struct Resource {
  std::string_view group;  // Empty for the core group.
  std::string_view version;
  std::string_view kind;
  std::string_view plural;
  bool namespaced = true;

  std::string api_version() const;
  bool operator==(const Resource&) const = default;
};

struct Key {
  std::string ns;  // Empty for a cluster-scoped object.
  std::string name;

  std::string text() const;  // "namespace/name"
  auto operator<=>(const Key&) const = default;
};

struct OwnerReference {
  std::string api_version;
  std::string kind;
  std::string name;
  std::string uid;
  std::optional<bool> controller;
  std::optional<bool> block_owner_deletion;

  bool operator==(const OwnerReference&) const = default;
};
BOOST_DESCRIBE_STRUCT(OwnerReference, (),
                      (api_version, kind, name, uid, controller, block_owner_deletion))

struct ObjectMeta {
  std::string name;
  std::string generate_name;
  std::string ns;
  std::string uid;
  std::string resource_version;  // Opaque: compare only for equality.
  std::int64_t generation = 0;
  std::optional<WallTime> creation_timestamp;
  std::optional<WallTime> deletion_timestamp;
  std::optional<std::int64_t> deletion_grace_period_seconds;
  Labels labels;
  Labels annotations;
  std::vector<OwnerReference> owner_references;
  std::vector<std::string> finalizers;

  static void describe(Fields<ObjectMeta>& field);
  bool operator==(const ObjectMeta&) const = default;
};
BOOST_DESCRIBE_STRUCT(ObjectMeta, (),
                      (name, generate_name, ns, uid, resource_version, generation,
                       creation_timestamp, deletion_timestamp, deletion_grace_period_seconds,
                       labels, annotations, owner_references, finalizers))
extern template const Codec& codec_of<ObjectMeta>();

// A described struct with `static constexpr kube::Resource resource` and `metadata`.
template <class T>
concept Kind = std::same_as<decltype(T::resource), const Resource> &&
               std::same_as<decltype(T::metadata), ObjectMeta>;

// One object. With the UID, a write cannot hit a namesake that replaced it.
struct Ref {
  Resource resource;
  Key key;
  std::string uid;
  std::string seen_version;  // Only a hint, which saves a status write one request.

  bool operator==(const Ref& other) const {
    return resource == other.resource && key == other.key && uid == other.uid;
  }
};

inline Key key_of(const ObjectMeta& metadata) { return {metadata.ns, metadata.name}; }

template <Kind T>
Key key_of(const T& object) {
  return key_of(object.metadata);
}

template <Kind T>
Ref ref(const T& object) {
  return {T::resource, key_of(object), object.metadata.uid, object.metadata.resource_version};
}

// Makes `owner` the child's controller, so that the child is collected with it. It fails if the
// child has another controller, or lies outside the owner's namespace.
Result<> set_controller(ObjectMeta& child, const Ref& owner);

// Null if it has none.
const OwnerReference* controller_of(const ObjectMeta& child);
bool is_controlled_by(const ObjectMeta& child, std::string_view owner_uid);

}  // namespace drover::kube
