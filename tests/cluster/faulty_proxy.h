#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/backoff.h"
#include "kube/config.h"
#include "net/client.h"
#include "net/server.h"

namespace drover::cluster {

struct Fault {
  enum class Kind : std::uint8_t {
    refuse,       // Answers with `code` and `reason`.
    error_event,  // The same Status, inside a watch's 200.
    reset,        // Before the server sees the request.
    lose_reply,   // After the server has acted.
    cut_reply,    // Halfway through the first piece of the body.
    silence,      // Never answers.
    silent_body,  // Sends a 200 head and no more.
  };

  Kind kind = Kind::refuse;
  std::string on;  // Hits the next request whose "METHOD target" holds this.
  int code = 0;
  std::string reason;
  std::optional<int> retry_after;
};

// Stands in front of the real API server, as its administrator, and misbehaves on request.
class FaultyProxy {
 public:
  explicit FaultyProxy(const kube::Config& upstream);

  kube::Config config() const;

  void inject(Fault fault) { faults_.push_back(std::move(fault)); }
  bool faults_left() const { return !faults_.empty(); }

  // Gives this share of requests a fault that ends at once, until it is called with 0.
  void misbehave(double share, std::uint64_t seed);

  // Resets every open request. While it is down, new ones are reset too.
  void cut();
  void set_down(bool down);

  // How many requests so far held this in their "METHOD target".
  std::size_t count(std::string_view part) const;
  std::size_t writes() const { return requests_.size() - count("GET /"); }

 private:
  Task<> handle(net::Exchange& exchange);
  Task<> forward(net::Exchange& exchange, std::string body, std::optional<Fault> fault);
  Task<> wait_for_cut(std::size_t cuts_so_far);
  std::optional<Fault> fault_for(std::string_view request);

  net::HttpClient upstream_;
  net::HostPort address_;
  std::deque<Fault> faults_;
  std::vector<std::string> requests_;
  Random random_ = fresh_random();
  double share_ = 0;
  bool down_ = false;
  std::size_t cuts_ = 0;
  Event cut_;
  net::HttpServer server_;
};

}  // namespace drover::cluster
