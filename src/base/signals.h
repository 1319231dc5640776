#pragma once

#include "base/loop.h"
#include "base/task.h"

namespace drover {

// Turns SIGTERM, SIGINT and SIGHUP into something to await, for as long as it exists.
// A process has one at a time.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  // Returns once for each signal received.
  Task<> next();

 private:
  Pollable received_;
};

}  // namespace drover
