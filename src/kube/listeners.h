#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "base/loop.h"

namespace drover::kube {

// Calls functions for as long as their handles exist. They must not add or drop one meanwhile.
template <class... Args>
class Listeners {
 public:
  struct Listener : IntrusiveHook {
    std::function<void(Args...)> call;
  };
  using Handle = std::unique_ptr<Listener>;

  [[nodiscard]] Handle add(std::function<void(Args...)> call) {
    auto listener = std::make_unique<Listener>();
    listener->call = std::move(call);
    listeners_.push_back(*listener);
    return listener;
  }

  void notify(Args... args) {
    for (Listener& listener : listeners_) listener.call(args...);
  }

 private:
  IntrusiveList<Listener> listeners_;
};

}  // namespace drover::kube
