#include "pools/writer.h"

#include <algorithm>

#include <boost/json/serialize.hpp>

#include "base/log.h"

namespace drover::pools {
namespace {

using kube::ApiFailure;
using kube::ApiResult;

constexpr Duration pause_when_forbidden = 1min;
constexpr Duration memory_of_a_write = 1min;  // After its pause has ended.

std::string kind_name(const Write& write) {
  return fmt::format("{}.{}", write.target.resource.plural, write.target.resource.group);
}

std::string target_name(const Write& write) {
  return kind_name(write) + ' ' + write.target.key.name;
}

std::string intent_of(const Write& write) {
  return write.target.uid + (write.intent.empty() ? serialize(write.body) : write.intent);
}

// As a rule a cache lagged, and the change that it has yet to show will bring another pass.
bool was_overtaken(const kube::ApiError& error) {
  return error.code == 409 || error.code == 404 || error.has_cause("NamespaceTerminating");
}

}  // namespace

Task<ApiResult<>> Writer::send(const Write& write) {
  kube::Client& client = manager_->client();
  for (const kube::Ref& premise : write.relies_on) {
    const auto current = co_await client.get(premise.resource, premise.key);
    if (!current) co_return ApiFailure(current.error());
    if (kube::string_at(*current, "/metadata/resourceVersion") != premise.seen_version)
      co_return ApiFailure(kube::ApiError::from_status(nullptr, 409));
  }
  if (write.verb == Write::Verb::remove) {
    const kube::DeleteOptions as_seen{.resource_version = write.target.seen_version};
    co_return co_await client.remove(write.target, as_seen);
  }
  ApiResult<boost::json::value> stored;
  if (write.verb == Write::Verb::create) {
    stored = co_await client.create(write.target.resource, write.body);
  } else {
    kube::Patch change{.body = write.body,
                       .subresource = write.verb == Write::Verb::patch_status ? "status" : ""};
    change.body.set_at_pointer("/metadata/resourceVersion", write.target.seen_version);
    stored = co_await client.patch(write.target, std::move(change));
  }
  co_return stored.transform([](const auto&) {});
}

Instant Writer::earliest(const Memory& memory, const Write& write) {
  const auto forbidden = memory.forbidden.find(kind_name(write));
  const Instant allowed = forbidden == memory.forbidden.end() ? Instant() : forbidden->second;
  const auto made = memory.made.find(target_name(write));
  const bool is_repeat = made != memory.made.end() && made->second.intent == intent_of(write);
  return is_repeat ? std::max(allowed, made->second.again_at) : allowed;
}

Task<ApiResult<>> Writer::attempt(Memory& memory, const Write& write) {
  const auto sent = co_await send(write);
  if (sent) {
    memory.forbidden.erase(kind_name(write));
    Made& made = memory.made[target_name(write)];
    if (made.intent != intent_of(write)) made = {intent_of(write)};
    made.again_at = now() + made.pause.next();
    if (write.notice) manager_->events().record(write.target, *write.notice);
  } else if (was_overtaken(sent.error())) {
    memory.met_conflict |= sent.error().conflict();
    co_return {};
  } else if (sent.error().code == 403) {
    if (memory.forbidden.empty()) {
      log::warn("doing without writes that we may not make; routing is not affected",
                {{"namespace", write.target.key.ns}, {"error", sent.error().message}});
    }
    memory.forbidden[kind_name(write)] = now() + pause_when_forbidden;
    co_return {};
  }
  co_return sent;
}

Task<ApiResult<kube::Next>> Writer::perform(std::string ns, std::vector<Write> writes) {
  Memory& memory = namespaces_[ns];
  std::erase_if(memory.made,
                [](const auto& each) { return each.second.again_at + memory_of_a_write < now(); });
  ApiResult<> outcome;
  Instant next = never;
  for (const Write& write : writes) {
    if (earliest(memory, write) <= now()) {
      const auto done = co_await attempt(memory, write);
      if (outcome) outcome = done;
    }
    if (const Instant held = earliest(memory, write); held > now()) next = std::min(next, held);
  }
  for (const auto& [target, made] : memory.made)  // To forget it, if for nothing else.
    next = std::min(next, made.again_at + memory_of_a_write + 1s);
  if (std::exchange(memory.met_conflict, false)) {
    next = std::min(next, now() + memory.after_conflict.next());
  } else {
    memory.after_conflict.reset();
    if (memory.made.empty() && memory.forbidden.empty()) namespaces_.erase(ns);
  }
  if (!outcome) co_return ApiFailure(outcome.error());
  co_return next == never ? kube::Next::on_change() : kube::Next::after(next - now());
}

}  // namespace drover::pools
