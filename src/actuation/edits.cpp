#include "actuation/edits.h"

#include <ranges>

#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "actuation/pods/marks.h"
#include "base/text.h"
#include "discovery/replica_drains.h"

namespace drover::actuation {
namespace {

constexpr std::nullopt_t removed = std::nullopt;

void change_key(const kube::Labels& present, std::string_view key,
                std::optional<std::string_view> value, json::object& changes) {
  const auto found = present.find(key);
  if (found == present.end() ? !value : value == found->second) {
    changes.erase(key);
  } else {
    changes[key] = value ? json::value(*value) : json::value();
  }
}

void write_by_instance(Edit& edit, const Record& record, std::string_view key,
                       const kube::Labels& values) {
  if (values.empty()) {
    edit.annotate(key, removed);
  } else {
    edit.annotate(
        key, record.is_launcher ? json::serialize(kube::encode(values)) : values.begin()->second);
  }
}

// The records of sleepers, as they are about to be.
struct Ledger {
  explicit Ledger(const Provider& of)
      : provider(&of), times(of.record.slept_at), levels(of.record.slept_level) {}

  void forget(const std::string& id) {
    times.erase(id);
    levels.erase(id);
  }

  void forget_vanished(std::string_view spared = {}) {
    if (!provider->instances) return;
    const auto has_vanished = [&](const auto& entry) {
      return entry.first != spared && !provider->instance(entry.first);
    };
    times.erase_if(has_vanished);
    levels.erase_if(has_vanished);
  }

  void write(Edit& edit) const {
    write_by_instance(edit, provider->record, annotation::slept_at, times);
    write_by_instance(edit, provider->record, annotation::slept_level, levels);
  }

  // A launcher that cannot be had says nothing of its sleepers.
  void advertise(Edit& edit, bool is_free) const {
    for (const std::string& key : std::views::keys(provider->pod->metadata.labels)) {
      if (key.starts_with(label::sleeper_prefix)) edit.label(key, removed);
    }
    if (!is_free) return;
    for (const std::string& id : std::views::keys(times)) {
      const Instance* sleeper = provider->instance(id);
      if (sleeper == nullptr || !sleeper->is_running) continue;
      const std::string key =
          std::string(label::sleeper_prefix) + kube::label_value_for(sleeper->server_config);
      if (kube::is_label_key(key)) edit.label(key, "true");
    }
  }

  const Provider* provider;
  kube::Labels times;
  kube::Labels levels;
};

void end_sleep_drains(Edit& edit) {
  for (const std::string& key : std::views::keys(edit.pod()->metadata.annotations)) {
    if (key.starts_with(annotation::sleep_drain_prefix)) edit.annotate(key, removed);
  }
}

std::string routing_text(const Tenancy& tenancy) {
  json::object routing;
  if (!tenancy.labels.empty()) routing["labels"] = kube::encode(tenancy.labels);
  if (!tenancy.annotations.empty()) routing["annotations"] = kube::encode(tenancy.annotations);
  return json::serialize(routing);
}

}  // namespace

Edit& Edit::label(std::string_view key, std::optional<std::string_view> value) {
  change_key(pod_->metadata.labels, key, value, labels_);
  return *this;
}

Edit& Edit::annotate(std::string_view key, std::optional<std::string_view> value) {
  change_key(pod_->metadata.annotations, key, value, annotations_);
  return *this;
}

Edit& Edit::finalizer(std::string_view name, bool present) {
  if (pod_->has_finalizer(name) == present) return *this;
  others_[present ? "finalizers" : "$deleteFromPrimitiveList/finalizers"].emplace_array().push_back(
      json::value(name));
  return *this;
}

Edit& Edit::guard() {
  is_guarded_ = true;
  return *this;
}

json::value Edit::strategic_patch() const {
  json::object metadata = others_;
  if (!labels_.empty()) metadata["labels"] = labels_;
  if (!annotations_.empty()) metadata["annotations"] = annotations_;
  if (is_guarded_) metadata["resourceVersion"] = pod_->metadata.resource_version;
  return json::object{{"metadata", std::move(metadata)}};
}

void Edit::apply_to(json::object& new_pod) const {
  json::object& metadata = new_pod["metadata"].as_object();
  for (const auto& [part, changes] :
       {std::pair("labels", &labels_), std::pair("annotations", &annotations_)}) {
    if (!metadata[part].is_object()) metadata[part].emplace_object();
    for (const auto& [key, value] : *changes) metadata[part].get_object()[key] = value;
  }
  for (const auto& [key, value] : others_) metadata[key] = value;
}

Edit bind_edit(const Provider& provider, const Tenancy& tenancy) {
  Edit edit(provider.pod);
  edit.guard()
      .annotate(annotation::requester, tenancy.requester.text())
      .label(label::dual, kube::label_value_for(tenancy.requester.name))
      .finalizer(finalizer::provider, true);
  // Upstream's providers lack it.
  if (provider.pod->label(label::may_sleep).empty()) edit.label(label::may_sleep, "true");
  if (tenancy.instance.empty()) return edit;
  edit.annotate(annotation::instance_id, tenancy.instance)
      .annotate(annotation::server_port, std::to_string(tenancy.port))
      .annotate(annotation::vllm_config, json::serialize(tenancy.create_body))
      .annotate(annotation::routing_metadata, routing_text(tenancy))
      .label(label::stuck, removed);
  Ledger ledger(provider);
  ledger.forget_vanished();
  ledger.write(edit);
  ledger.advertise(edit, false);
  return edit;
}

Edit route_edit(const Provider& provider) {
  const Tenancy& tenancy = provider.record.tenancy;
  Edit edit(provider.pod);
  edit.guard();
  for (const auto& [key, value] : tenancy.labels) edit.label(key, value);
  for (const auto& [key, value] : tenancy.annotations) edit.annotate(key, value);
  edit.label(label::sleeping, "false");
  if (provider.record.is_launcher)
    edit.annotate(annotation::serving_port, std::to_string(tenancy.port));
  end_sleep_drains(edit);
  Ledger ledger(provider);
  ledger.forget(tenancy.instance);
  ledger.write(edit);
  return edit;
}

Edit deroute_edit(const Provider& provider) {
  const Tenancy& tenancy = provider.record.tenancy;
  Edit edit(provider.pod);
  edit.guard();
  // Before the first route, a label of that name is the template's.
  if (provider.record.says_awake) {
    for (const std::string& key : std::views::keys(tenancy.labels)) edit.label(key, removed);
  }
  // A pool may select on it, and "true" would be a lie until the engine sleeps.
  if (!provider.record.is_launcher) edit.label(label::sleeping, removed);
  end_sleep_drains(edit);
  edit.annotate(discovery::Drain{drain_token(tenancy.requester)}.annotation_key(), "");
  if (provider.progress.fault) edit.annotate(annotation::failed, provider.progress.fault->reason);
  Ledger ledger(provider);
  ledger.levels[tenancy.instance] = std::to_string(provider.progress.level);
  ledger.write(edit);
  return edit;
}

Edit unbind_edit(const Provider& provider, WallTime time) {
  const Tenancy& tenancy = provider.record.tenancy;
  Edit edit(provider.pod);
  edit.guard();
  if (provider.record.says_awake) {
    for (const std::string& key : std::views::keys(tenancy.annotations))
      edit.annotate(key, removed);
  }
  for (const std::string_view key :
       {annotation::requester, annotation::instance_id, annotation::server_port,
        annotation::vllm_config, annotation::routing_metadata, annotation::serving_port,
        annotation::failed})
    edit.annotate(key, removed);
  edit.label(label::sleeping, "true")
      .label(label::dual, removed)
      .finalizer(finalizer::provider, false);
  Ledger ledger(provider);
  if (provider.progress.has_slept) {
    ledger.times[tenancy.instance] = format_timestamp(time, 6);
  } else {
    ledger.forget(tenancy.instance);
  }
  ledger.forget_vanished();
  ledger.write(edit);
  ledger.advertise(edit, true);
  return edit;
}

Edit tidy_edit(const Provider& provider, WallTime time) {
  Edit edit(provider.pod);
  if (!provider.record.is_bound) edit.finalizer(finalizer::provider, false);
  if (!provider.instances) return edit;
  Ledger ledger(provider);
  for (const std::string& id : provider.adopted)
    ledger.times.emplace(id, format_timestamp(time, 6));
  ledger.forget_vanished(provider.record.tenancy.instance);
  ledger.write(edit);
  ledger.advertise(edit, !provider.record.is_bound);
  return edit;
}

std::string status_text(const std::vector<std::string>& errors) {
  // The API server would store other bytes, and the status would never be as wanted.
  json::array texts;
  for (const std::string& each : errors) texts.emplace_back(valid_utf8(each));
  return json::serialize(json::object{{"Errors", errors.empty() ? json::value() : texts}});
}

Edit mark_edit(const Requester& requester, const Provider* provider,
               const std::vector<std::string>& errors) {
  Edit edit(requester.pod);
  edit.annotate(annotation::status, status_text(errors));
  const Gpus gpus = provider ? provider->record.tenancy.gpus : requester.gpus.value_or(Gpus());
  if (!gpus.empty()) edit.annotate(annotation::accelerators, fmt::to_string(fmt::join(gpus, ",")));
  if (provider == nullptr) return edit;
  edit.label(label::dual, kube::label_value_for(provider->pod->metadata.name));
  if (provider->record.is_launcher)
    edit.label(label::instance, kube::label_value_for(provider->record.tenancy.instance));
  return edit;
}

}  // namespace drover::actuation
