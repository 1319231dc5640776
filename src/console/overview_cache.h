#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/async.h"

namespace drover::console {

// One reading of the cluster for all who ask at about the same time, dropped once it is stale.
class OverviewCache {
 public:
  using Reader = std::function<Task<Result<std::string>>()>;

  explicit OverviewCache(Reader reader) : reader_(std::move(reader)) {}

  Task<Result<std::string>> get();

 private:
  struct Reading {
    std::optional<Result<std::string>> json;
    Event done;
  };

  Task<> read_and_keep(std::shared_ptr<Reading> reading);

  Reader reader_;
  std::shared_ptr<Reading> current_;
  TaskGroup task_;
};

}  // namespace drover::console
