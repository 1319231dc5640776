#include "actuation/replies.h"

#include <algorithm>

#include "actuation/pods/marks.h"
#include "base/text.h"
#include "kube/json_text.h"

namespace drover::actuation {
namespace {

// It goes into an annotation and a variable, where commas and some words mean more.
bool is_gpu_name(std::string_view name) {
  const auto is_plain = [](char c) {
    return is_alphanumeric(c) || std::string_view("-_/:.").contains(c);
  };
  return !name.empty() && name.size() <= 128 && std::ranges::all_of(name, is_plain) &&
         name != "all";
}

std::optional<std::int64_t> integer_at(const json::value& value, std::string_view pointer) {
  const json::value* found = kube::find_at(value, pointer);
  if (found == nullptr || !found->is_int64()) return std::nullopt;
  return found->get_int64();
}

Result<> add_instance(const json::value& state, const Instances& known, WallTime time,
                      Instances& to) {
  const std::string id(kube::string_at(state, "/instance_id"));
  if (id.empty() || id.size() > 256) return fail(Cause::malformed, "an instance has no usable id");
  Instance instance{
      .is_running = kube::string_at(state, "/status") != "stopped",
      .exit_code = integer_at(state, "/exit_code"),
      .port = parse_number<std::uint16_t>(kube::string_at(state, "/annotations/inference-port"))
                  .value_or(0),
      .server_config = std::string(kube::string_at(state, "/annotations/isc-name")),
      .resident_bytes =
          std::clamp<std::int64_t>(integer_at(state, "/resident_bytes").value_or(0), 0, 1LL << 50),
      .first_seen = time,
      .revision = integer_at(state, "/revision").value_or(0)};
  if (const json::value* deleting = state.get_object().if_contains("deleting"))
    instance.is_deleting = *deleting == true;
  if (const json::value* gpus = state.get_object().if_contains("gpu_uuids"))
    instance.gpus = kube::decode<Gpus>(*gpus).value_or(Gpus());
  if (const auto earlier = known.find(id); earlier != known.end()) {
    instance.first_seen = earlier->second.first_seen;
    if (!instance.is_running && !instance.exit_code) instance.exit_code = earlier->second.exit_code;
  }
  if (to.size() >= max_instances_listed && !to.contains(id))
    return fail(Cause::too_large, "it has more than {} instances", max_instances_listed);
  to.insert_or_assign(id, std::move(instance));
  return {};
}

}  // namespace

Result<Gpus> parse_gpus(std::string_view body, std::int64_t most) {
  auto gpus = kube::decode<Gpus>(kube::parse_json(body).value_or(false));
  if (!gpus || !std::ranges::all_of(*gpus, is_gpu_name))
    return fail(Cause::malformed, "its answer is not a list of GPU UUIDs");
  if (gpus->empty()) return fail(Cause::malformed, "it has no GPUs");
  if (std::ssize(*gpus) > most) {
    return fail(Cause::malformed, "it names {} GPUs, but its containers' limits ask for {}",
                gpus->size(), most);
  }
  return gpus;
}

Result<std::map<std::string, std::int64_t>> parse_memory_use(std::string_view body) {
  const json::value parsed = kube::parse_json(body).value_or(nullptr);
  if (!parsed.is_object()) return fail(Cause::malformed, "its answer is not a JSON object");
  std::map<std::string, std::int64_t> bytes;
  for (const auto& [gpu, mebibytes] : parsed.get_object()) {
    const auto amount = mebibytes.try_to_number<double>();
    if (!amount) return fail(Cause::malformed, "its answer has something other than a number");
    bytes[gpu] = static_cast<std::int64_t>(std::clamp(*amount, 0.0, 1e9)) << 20;
  }
  return bytes;
}

Result<Listing> parse_listing(std::string_view body, const Instances& known, WallTime time) {
  const json::value parsed = kube::parse_json(body).value_or(nullptr);
  const json::value* states =
      parsed.is_object() ? parsed.get_object().if_contains("instances") : nullptr;
  if (states == nullptr || !states->is_array()) {
    return fail(Cause::malformed,
                "its answer lists no instances; is its token that of the Secret {}?", token_secret);
  }
  Listing listing{integer_at(parsed, "/revision").value_or(0),
                  std::string(kube::string_at(parsed, "/epoch"))};
  for (const json::value& state : states->get_array()) {
    if (auto added = add_instance(state, known, time, listing.instances); !added)
      return Failure(added.error());
  }
  return listing;
}

Result<> apply_event(std::string_view line, Instances& instances, WallTime time) {
  const json::value event = kube::parse_json(line).value_or(nullptr);
  const std::string id(kube::string_at(event, "/object/instance_id"));
  if (id.empty()) return fail(Cause::malformed, "an event names no instance");
  const std::string_view type = kube::string_at(event, "/type");
  if (type == "DELETED") {
    instances.erase(id);
    return {};
  }
  if (auto added = add_instance(event.at("object"), instances, time, instances); !added)
    return added;
  if (type == "STOPPED") instances[id].is_running = false;
  return {};
}

}  // namespace drover::actuation
