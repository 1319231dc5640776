#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>

#include "base/loop.h"
#include "kube/client.h"

namespace drover::kube {

// What `kubectl describe` shows under an object.
struct Notice {
  enum class Type : std::uint8_t { normal, warning };

  Type type = Type::normal;
  std::string reason;  // Why, in UpperCamelCase: "ModelNotFound".
  std::string action;  // What we did or could not do: "Load".
  std::string note;    // For people. Cut to 1 KiB.

  auto operator<=>(const Notice&) const = default;
};

// Writes Events, as best it can. A repeat raises a count. Each object gets a burst of 25 and then
// one every 5 minutes, and at most 1,000 wait; the rest are dropped.
class EventRecorder {
 public:
  // `controller` is a name such as "drover.dev/models", and `instance` tells its replicas apart.
  EventRecorder(Client& client, std::string controller, std::string instance);

  void record(const Ref& about, Notice notice);

  Task<> run();    // Until cancelled.
  Task<> flush();  // Returns once nothing waits.

  std::uint64_t dropped() const { return dropped_; }

 private:
  struct Pending {
    Ref about;
    Notice notice;
    WallTime time;
  };
  struct Series {
    std::string name;  // Of the Event object.
    std::int32_t count = 0;
    Instant last_seen;
  };
  struct History {
    Instant refilled;  // When the object will have its whole burst again.
    Instant last_seen;
    std::map<Notice, Series> series;
  };

  History& history_of(const Ref& about);
  Task<ApiResult<>> write(const Pending& event);
  json::value body_of(const Pending& event) const;

  Client* client_;
  std::string controller_;
  std::string instance_;
  std::deque<Pending> pending_;
  std::map<std::string, History> histories_;
  std::uint64_t dropped_ = 0;
  Event changed_;
};

}  // namespace drover::kube
