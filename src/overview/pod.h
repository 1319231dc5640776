#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kube/transport.h"
#include "models/pod.h"

// What can be told from one pod alone.
namespace drover::overview {

// The list at a JSON Pointer; empty if there is none.
std::span<const boost::json::value> items_at(const boost::json::value& value,
                                             std::string_view pointer);

struct Pod : models::Pod {
  static Result<Pod> read(const boost::json::value& object);

  std::string_view label(std::string_view key) const {
    return kube::value_of(metadata.labels, key);
  }
  std::string_view annotation(std::string_view key) const {
    return kube::value_of(metadata.annotations, key);
  }

  bool is_live() const { return !has_ended() && !metadata.deletion_timestamp; }
  bool is_ready() const { return is_live() && kube::is_true(status.conditions, "Ready"); }
  bool is_launcher() const;
  bool provides() const;  // It runs the engines of dual pods, whoever wrote those.
  bool sleeps() const;    // It is a provider that no requester has.
  bool takes_requests() const;
  std::int32_t gpus() const;

  // Whether a container has failed, even if it runs again.
  bool has_stumbled() const;
  // The scheduler's verdict, if it has no node for it.
  std::string why_unscheduled() const;
  // The end of the log of an engine that exited, as its status has it.
  std::string last_words() const;

  bool is_requester = false;
  std::int32_t restarts = 0;
  std::string running_init;  // The init container that it waits for.
};

struct LogSource {
  kube::Key pod;
  std::string container;
  bool previous = false;  // The run before the present one.

  bool operator==(const LogSource&) const = default;
};

// Up to 1 MiB, within 10 s: the last `lines`, or with 0 the start. It is empty if it cannot be had.
Task<std::string> fetch_log(kube::Transport* transport, LogSource source, int lines);

}  // namespace drover::overview
