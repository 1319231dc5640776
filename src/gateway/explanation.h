#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "net/head.h"
#include "routing/assignment.h"
#include "routing/table.h"

namespace drover::gateway {

// What befell one request, gathered for the console. docs/console.md describes its JSON.
class Explanation {
 public:
  // Null unless the request shows `key`.
  static std::unique_ptr<Explanation> if_asked(const net::Head& request, std::string_view key);

  void note_rewrite(std::string_view rule, std::string_view from);
  void note_wait(const routing::Route& route);
  void note_pick(const routing::Assignment& assignment, std::uint32_t prompt_tokens);
  void note_failure(const routing::Endpoint& endpoint, std::string_view problem);

  // The value of `routing::explanation_header`. `route` is null if the request found none.
  std::string header(const routing::Route* route) const;

 private:
  std::string rewrite_;
  std::string rewritten_from_;
  std::string_view waited_for_;
  Instant waiting_since_ = never;
  Duration waited_{};
  std::uint32_t prompt_tokens_ = 0;
  std::string prefiller_;
  routing::Ranking ranking_;
  std::vector<std::pair<std::string, std::string>> failures_;
};

}  // namespace drover::gateway
