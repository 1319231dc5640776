#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "net/address.h"

namespace drover::local {

// Ports and pod addresses that no other cluster gets while this object lives, even while the part
// that listens there is restarting. The kernel holds them, so a crash leaves nothing stale.
class Reservations {
 public:
  // The first of `choices` that is free, where 0 is any free port. The host may be a name.
  Result<std::uint16_t> port(const std::string& host, std::initializer_list<std::uint16_t> choices);

  // An N for 127.N.0.0/16: `preferred` if it is free.
  Result<std::uint8_t> pod_network(std::uint8_t preferred);

 private:
  Result<std::uint16_t> one_port(const net::HostPort& wanted);
  bool take_name(const std::string& name);

  std::vector<Fd> held_;
};

}  // namespace drover::local
