#include "gateway/gateway.h"

#include <pthread.h>

#include <latch>
#include <thread>

namespace drover::gateway {

// A worker, its loop and the thread that runs them.
class Gateway::Thread {
 public:
  struct State {
    explicit State(Shared& shared) : worker(shared) {}

    Loop loop;
    bool stop = false;
    Worker worker;
    TaskGroup acceptor;
    TaskGroup drainer;
  };

  explicit Thread(Shared& shared) : thread_([this, &shared] { run(shared); }) { started_.wait(); }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() {
    post([](State& state) { state.stop = true; });
  }

  void post(std::move_only_function<void(State&)> work) {
    state_->loop.post([state = state_, work = std::move(work)]() mutable { work(*state); });
  }

  // Blocks until the port is closed and every socket accepted has been handed over.
  void stop_accepting() {
    const auto done = std::make_shared<std::latch>(1);
    post([done](State& state) {
      state.acceptor.cancel();
      done->count_down();
    });
    done->wait();
  }

  void start_draining() {
    post([this](State& state) { state.drainer.spawn(drain(state.worker)); });
  }
  bool drained() const { return drained_; }

 private:
  void run(Shared& shared) {
    ::pthread_setname_np(::pthread_self(), "gateway");
    State state(shared);
    state_ = &state;
    started_.count_down();
    state.loop.run_until(state.stop);
  }

  Task<> drain(Worker& worker) {
    co_await worker.server().drain();
    drained_ = true;
  }

  State* state_ = nullptr;
  std::atomic<bool> drained_ = false;
  std::latch started_{1};
  std::jthread thread_;
};

Gateway::Gateway(net::Listener listener, Options options, routing::Balancer& balancer,
                 Metrics& metrics)
    : shared_(std::move(options), balancer, metrics.registry()) {
  threads_.reserve(shared_.options.threads);
  for (std::size_t i = 0; i < shared_.options.threads; ++i)
    threads_.push_back(std::make_unique<Thread>(shared_));
  threads_.front()->post([this, listener = std::move(listener)](Thread::State& state) mutable {
    state.acceptor.spawn(
        net::Listener::accept_forever(std::move(listener), [this, &state](Fd socket) {
          // In turn, which spreads long-lived connections more evenly than the kernel would.
          const std::size_t chosen = next_worker_++ % threads_.size();
          if (chosen == 0) {
            state.worker.server().adopt(std::move(socket));
            return;
          }
          threads_[chosen]->post([socket = std::move(socket)](Thread::State& other) mutable {
            other.worker.server().adopt(std::move(socket));
          });
        }));
  });
  if (shared_.options.certificate) tasks_.spawn(shared_.options.certificate->reload_every(1s));
  metrics.add_reader([this](Metrics::Families& families) {
    read_endpoints(*table_, *shared_.balancer, families);
    add_sample(families.emplace_back("drover_buffered_body_bytes", "Request bodies in memory.",
                                     prometheus::MetricType::Gauge),
               {}, static_cast<double>(shared_.budget->used()));
  });
}

Gateway::~Gateway() { threads_.front()->stop_accepting(); }

void Gateway::on_every_worker(const std::function<void(Worker&)>& work) {
  for (const auto& thread : threads_)
    thread->post([work](Thread::State& state) { work(state.worker); });
}

void Gateway::set_table(const std::shared_ptr<const routing::RouteTable>& table) {
  table_ = table;
  table_was_complete_ |= table->complete;
  on_every_worker([table](Worker& worker) { worker.replace(table); });
  update_readiness();
}

void Gateway::set_keys(const std::shared_ptr<const KeyRing>& keys) {
  keys_known_ = true;
  on_every_worker([keys](Worker& worker) { worker.replace(Access{.known = true, .keys = keys}); });
  update_readiness();
}

Result<> Gateway::ready() const {
  if (draining_) return fail("the gateway is draining");
  if (!keys_known_) return fail("the gateway has not yet read its API keys");
  if (!table_was_complete_) return fail("the gateway has not yet found its endpoints");
  return {};
}

Task<> Gateway::drain(Duration delay) {
  draining_ = true;
  update_readiness();
  on_every_worker([](Worker& worker) { worker.server().stop_keeping_alive(); });
  co_await sleep_for(delay);
  threads_.front()->stop_accepting();
  for (const auto& thread : threads_) thread->start_draining();
  while (!std::ranges::all_of(threads_, &Thread::drained)) co_await sleep_for(10ms);
}

}  // namespace drover::gateway
