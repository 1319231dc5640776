#include "kube/meta.h"

#include <algorithm>

#include "kube/lease.h"

namespace drover::kube {

template const Codec& codec_of<ObjectMeta>();
template const Codec& codec_of<Lease>();

std::string Resource::api_version() const {
  return group.empty() ? std::string(version) : fmt::format("{}/{}", group, version);
}

std::string Key::text() const { return ns.empty() ? name : ns + '/' + name; }

void ObjectMeta::describe(Fields<ObjectMeta>& field) {
  field(&ObjectMeta::ns).named("namespace");
  field(&ObjectMeta::generation).omit_zero();
}

Result<> set_controller(ObjectMeta& child, const Ref& owner) {
  if (owner.uid.empty()) return fail("the owner {} has no UID yet", owner.key.text());
  if (owner.resource.namespaced && owner.key.ns != child.ns) {
    return fail("{} cannot own {}, which is outside its namespace", owner.key.text(),
                key_of(child).text());
  }
  if (const OwnerReference* other = controller_of(child); other && other->uid != owner.uid) {
    return fail("{} is already controlled by {} {}", key_of(child).text(), other->kind,
                other->name);
  }
  std::erase_if(child.owner_references, [&](const auto& old) { return old.uid == owner.uid; });
  child.owner_references.push_back({.api_version = owner.resource.api_version(),
                                    .kind = std::string(owner.resource.kind),
                                    .name = owner.key.name,
                                    .uid = owner.uid,
                                    .controller = true,
                                    .block_owner_deletion = true});
  return {};
}

const OwnerReference* controller_of(const ObjectMeta& child) {
  for (const OwnerReference& owner : child.owner_references) {
    if (owner.controller.value_or(false)) return &owner;
  }
  return nullptr;
}

bool is_controlled_by(const ObjectMeta& child, std::string_view owner_uid) {
  const OwnerReference* owner = controller_of(child);
  return owner != nullptr && owner->uid == owner_uid;
}

}  // namespace drover::kube
