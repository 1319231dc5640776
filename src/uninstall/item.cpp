#include "uninstall/item.h"

#include <algorithm>
#include <ranges>

#include <boost/json/serialize.hpp>

#include "capacity/kinds.h"
#include "kube/client.h"
#include "kube/json_text.h"
#include "workload/marks.h"

namespace drover::uninstall {
namespace {

const boost::json::array& list_in(const boost::json::value& object, std::string_view pointer) {
  static const boost::json::array none;
  const boost::json::array* found = kube::value_at(object, pointer).if_array();
  return found != nullptr ? *found : none;
}

// Last first, so that they can be removed in this order.
void find_entries(std::vector<Item::Entry>& found, const boost::json::value& object,
                  const std::string& list, const std::string& field, std::string_view key) {
  const boost::json::array& entries = list_in(object, list);
  for (std::size_t index = entries.size(); index-- > 0;) {
    if (kube::string_at(entries[index], field) != key) continue;
    const std::string path = fmt::format("{}/{}", list, index);
    found.push_back({path, path + field, std::string(key)});
  }
}

}  // namespace

Result<Item> Item::read(const kube::Resource& resource, const boost::json::value& object) {
  auto metadata = kube::decode<kube::ObjectMeta>(kube::value_at(object, "/metadata"));
  if (!metadata) return wrap(metadata.error(), resource.kind);
  metadata->annotations.erase("kubectl.kubernetes.io/last-applied-configuration");
  Item item{.resource = resource, .metadata = std::move(*metadata)};

  for (const boost::json::value& writer : list_in(object, "/metadata/managedFields")) {
    if (kube::string_at(writer, "/manager") != kube::ClientOptions().field_manager) continue;
    item.made |= kube::value_at(writer, "/fieldsV1/f:spec/f:containers").is_object();
    // `capacity` and `adapters` also write to pods that llm-d's controller binds.
    item.touched |= resource.kind != "Pod" || item.made ||
                    boost::json::serialize(writer).contains("dual-pods.llm-d.ai/");
  }
  for (const std::string pod : {"", "/spec/template", "/spec/leaderWorkerTemplate/leaderTemplate",
                                "/spec/leaderWorkerTemplate/workerTemplate"})
    find_entries(item.gates, object, pod + "/spec/schedulingGates", "/name", workload::marks::gate);
  if (resource.kind == "Node")
    find_entries(item.taints, object, "/spec/taints", "/key", capacity::managed::keys::reserved);

  item.node =
      kube::string_at(object, resource.kind == "Pod" ? "/spec/nodeName" : "/status/nodeName");
  const std::string_view phase = kube::string_at(object, "/status/phase");
  item.has_ended = phase == "Succeeded" || phase == "Failed" ||
                   kube::string_at(object, "/status/state") == "Complete";
  item.is_shifting = phase == "Shifting";
  item.paused = kube::value_at(object, "/spec/paused") == true;
  return item;
}

}  // namespace drover::uninstall
