#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "base/async.h"
#include "net/listener.h"

namespace drover::net {

// A port, and the threads that serve it, each with a loop and a Worker of its own. A Worker's
// `server()` must have `adopt(Fd)` and `Task<> drain()`. The methods belong to the owner's thread,
// and destroying it cuts whatever is still in flight.
template <class Worker>
class WorkerThreads {
 public:
  // Each Worker is made from `shared`, on its own thread.
  template <class Shared>
  WorkerThreads(const char* name, std::size_t count, Listener listener, Shared& shared) {
    threads_.reserve(count);
    for (std::size_t i = 0; i < count; ++i)
      threads_.push_back(std::make_unique<Thread>(name, shared));
    threads_.front()->post([this, listener = std::move(listener)](State& state) mutable {
      state.acceptor.spawn(Listener::accept_forever(
          std::move(listener), [this, &state](Fd socket) { hand_over(state, std::move(socket)); }));
    });
  }
  WorkerThreads(const WorkerThreads&) = delete;
  WorkerThreads& operator=(const WorkerThreads&) = delete;
  ~WorkerThreads() { stop_accepting(); }

  void on_every_worker(const std::function<void(Worker&)>& work) {
    for (const auto& thread : threads_) thread->post([work](State& state) { work(state.worker); });
  }

  // Closes the port, and returns when every server has drained.
  Task<> drain() {
    stop_accepting();
    for (const auto& thread : threads_) thread->start_draining();
    while (!std::ranges::all_of(threads_, &Thread::drained)) co_await sleep_for(10ms);
  }

 private:
  struct State {
    template <class Shared>
    explicit State(Shared& shared) : worker(shared) {}

    Loop loop;
    bool stop = false;
    Worker worker;
    TaskGroup acceptor;
    TaskGroup drainer;
  };

  class Thread {
   public:
    template <class Shared>
    Thread(const char* name, Shared& shared)
        : thread_([this, name, &shared] {
            ::pthread_setname_np(::pthread_self(), name);
            State state(shared);
            state_ = &state;
            started_.count_down();
            state.loop.run_until(state.stop);
          }) {
      started_.wait();
    }
    Thread(const Thread&) = delete;
    Thread& operator=(const Thread&) = delete;
    ~Thread() {
      post([](State& state) { state.stop = true; });
    }

    void post(std::move_only_function<void(State&)> work) {
      state_->loop.post([state = state_, work = std::move(work)]() mutable { work(*state); });
    }

    void start_draining() {
      post([this](State& state) { state.drainer.spawn(drain(state.worker)); });
    }
    bool drained() const { return drained_; }

   private:
    Task<> drain(Worker& worker) {
      co_await worker.server().drain();
      drained_ = true;
    }

    State* state_ = nullptr;
    std::atomic<bool> drained_ = false;
    std::latch started_{1};
    std::jthread thread_;
  };

  // In turn, which spreads long-lived connections more evenly than the kernel would.
  void hand_over(State& first, Fd socket) {
    const std::size_t chosen = next_++ % threads_.size();
    if (chosen == 0) {
      first.worker.server().adopt(std::move(socket));
      return;
    }
    threads_[chosen]->post([socket = std::move(socket)](State& other) mutable {
      other.worker.server().adopt(std::move(socket));
    });
  }

  // Blocks until the port is closed and every socket accepted has been handed over.
  void stop_accepting() {
    const auto done = std::make_shared<std::latch>(1);
    threads_.front()->post([done](State& state) {
      state.acceptor.cancel();
      done->count_down();
    });
    done->wait();
  }

  std::size_t next_ = 0;  // Used by the first worker alone, which accepts for all.
  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace drover::net
