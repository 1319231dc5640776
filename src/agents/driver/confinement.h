#pragma once

#include <cstdint>
#include <optional>
#include <semaphore>
#include <string>
#include <thread>

#include "base/async.h"
#include "base/process.h"

namespace drover::driver {

// Keeps a program and its descendants off the network, with no privilege.
//
// A seccomp filter refuses every socket but Unix, netlink and TCP ones, and has the driver make the
// TCP ones, which it ties to the loopback device. Landlock, which knows ports but not addresses,
// then leaves one port. Both bind only the thread that asks, so a thread is set aside to be the
// program's parent.
class Confinement {
 public:
  // What the program can still reach on this kernel, as a sentence. Empty if only its port.
  static std::string gap();

  Confinement() = default;
  Confinement(const Confinement&) = delete;
  Confinement& operator=(const Confinement&) = delete;
  ~Confinement();

  // Once. The program must not outlive this object.
  Result<Process> start(const Command& command, std::optional<std::uint16_t> port);

 private:
  std::binary_semaphore released_{0};
  std::thread parent_;
  TaskGroup socket_maker_;
};

}  // namespace drover::driver
