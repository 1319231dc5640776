#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "api/eval_report.h"

namespace drover::driver {

// What tqdm draws: "Requesting API:  42%|####  | 21/50 [00:05<00:07,  4.1it/s]".
struct DrawnBar {
  static std::optional<DrawnBar> parse(std::string_view line);

  std::string label;  // May be empty.
  int percent = 0;
  std::string done;  // Such as "21", or "1.2M" for bytes.
  std::string total;
  std::string elapsed;  // As h:mm:ss.
  std::string remaining;
};

// lm_eval's bars of requests leave out what it had cached, start again for each group of requests,
// and may count batches. This makes them count all the requests.
class RequestCounter {
 public:
  explicit RequestCounter(std::uint64_t requests_per_step) : step_(requests_per_step) {}

  // Any line of standard error. Gives the number of cached answers if the line tells it.
  std::optional<std::uint64_t> read(std::string_view line);
  api::EvalBar show(const DrawnBar& bar);

 private:
  std::uint64_t step_;
  bool counts_windows_ = false;  // A rolling task's bars are of something else than its requests.
  std::uint64_t total_ = 0;      // 0 while it is unknown.
  std::uint64_t before_bar_ = 0;
  std::uint64_t in_bar_ = 0;
};

// "1:02:03".
std::string clock_time(std::uint64_t seconds);

}  // namespace drover::driver
