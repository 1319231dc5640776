#pragma once

#include "base/async.h"
#include "sim/engine.h"

namespace drover::sim {

// Drives an Engine with the loop's clock.
class Runner {
 public:
  explicit Runner(const EngineOptions& options) : engine_(options) { driver_.spawn(drive()); }

  const Engine& engine() const { return engine_; }

  // Calls `action(engine)`. What takes no time has happened when it returns.
  void change(const auto& action) {
    action(engine_);
    catch_up();
  }

  Task<> until_idle() {
    while (!is_idle()) co_await idle_.wait();
  }

 private:
  bool is_idle() const { return engine_.running() + engine_.waiting() == 0; }

  void catch_up() {
    engine_.advance(now());
    alarm_.set(engine_.next_event());
    if (is_idle()) idle_.notify_all();
  }

  Task<> drive() {
    while (true) {
      catch_up();
      co_await due_.wait();
    }
  }

  Engine engine_;
  Event due_;
  Event idle_;
  Alarm alarm_{due_};
  TaskGroup driver_;
};

}  // namespace drover::sim
