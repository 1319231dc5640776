#pragma once

#include <functional>

#include "base/error.h"
#include "base/fd.h"
#include "base/task.h"
#include "net/address.h"

namespace drover::net {

// A bound TCP port. It belongs to no loop until `accept_forever` runs.
class Listener {
 public:
  // Port 0 takes a free one. An empty host, or [::], means every address of both families.
  // A port in use has the cause `busy`.
  static Result<Listener> open(const HostPort& address);

  // With the port that it really has.
  const HostPort& address() const { return address_; }

  // Hands over each new socket. When the task is cancelled, it hands over those that the kernel has
  // already accepted, which would otherwise be reset, and closes the port.
  static Task<> accept_forever(Listener listener, std::function<void(Fd)> on_socket);

 private:
  explicit Listener(Fd socket);

  Fd socket_;
  HostPort address_;
};

}  // namespace drover::net
