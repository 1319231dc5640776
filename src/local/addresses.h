#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace drover::local {

// The pod addresses of 127.N.0.0/16. They are handed out in turn, so that a request meant for a
// pod that has just ended does not reach its successor.
class PodAddresses {
 public:
  PodAddresses(std::uint8_t network, std::uint16_t first) : network_(network), next_(first) {}

  // `previous` if it is ours and free. Nothing if all are taken.
  std::optional<std::string> take(const std::string& previous);
  void release(const std::string& address) { taken_.erase(address); }

 private:
  std::uint8_t network_;
  std::uint16_t next_;
  std::set<std::string> taken_;
};

}  // namespace drover::local
