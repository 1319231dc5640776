#include <algorithm>

#include "actuation/calls.h"
#include "actuation/drive.h"
#include "actuation/evidence.h"
#include "actuation/lanes.h"
#include "actuation/pods/marks.h"
#include "actuation/replies.h"
#include "actuation/requester_plan.h"
#include "base/log.h"

namespace drover::actuation {
namespace {

class RequesterLane {
 public:
  using Move = RequesterMove;

  RequesterLane(NodeOwner& owner, Requester& requester) : owner_(owner), requester_(requester) {}

  bool is_gone() const { return requester_.is_gone; }
  static bool may_interrupt(Move move) {
    return move == Move::ask_gpus || move == Move::relay_ready || move == Move::relay_unready;
  }

  RequesterStep decide(Timing& timing) {
    const auto node = owner_.node();
    const RequesterSetting setting{owner_.state.provider_of(requester_), node.get(), wall_now()};
    RequesterStep step = plan_requester(requester_, setting, commons_.options, timing);
    // It is silent only for as long as we have something to ask of it.
    if (setting.provider != nullptr && step.move == Move::rest) requester_.silent_since.reset();
    return step;
  }

  Task<Result<>> perform(const RequesterStep& step) {
    switch (step.move) {
      case Move::ask_gpus:
        return ask_gpus();
      case Move::place:
        return place(owner_, requester_);
      case Move::relay_ready:
        return relay(true);
      case Move::relay_unready:
        return relay(false);
      case Move::give_up:
        return give_up(step.fault.value_or(Fault()));
      case Move::delete_pod:
        return owner_.remove(requester_.pod);
      case Move::write:
      case Move::rest:
        break;
    }
    return owner_.write(step.edit.value_or(Edit(requester_.pod)));
  }

  void note(const Result<>& outcome) {
    const std::string trouble = outcome ? "" : outcome.error().message;
    if (std::exchange(trouble_, trouble) != trouble && !outcome) {
      log::warn("a step for a requester failed",
                {{"pod", kube::key_of(*requester_.pod).text()}, {"error", trouble}});
    }
  }

 private:
  Task<Result<std::string>> call(std::string_view purpose, net::Request request) {
    auto agent = Agent::of_requester(commons_, *requester_.pod);
    if (!agent) co_return Failure(agent.error());
    co_return co_await agent->call(purpose, std::move(request));
  }

  void note_silence(Instant asked, std::string note) {
    // Until its container runs, the delay is the kubelet's.
    if (!requester_.silent_since && requester_.pod->is_main_running())
      requester_.silent_since = asked;
    requester_.say({std::move(note)}, now());
  }

  Task<Result<>> ask_gpus() {
    const Instant asked = now();
    requester_.asking_since = requester_.asking_since.value_or(asked);
    const net::Request request{.target = "/v1/dual-pods/accelerators"};
    const auto body = co_await call("get_gpu_uuids", request);
    auto gpus = body.and_then(
        [&](const std::string& text) { return parse_gpus(text, requester_.pod->device_count); });
    if (gpus) {
      requester_.gpus = std::move(*gpus);
      requester_.silent_since.reset();
      requester_.say({}, now());
      co_return {};
    }
    note_silence(asked, "cannot learn the requester's GPUs: " + gpus.error().message);
    // Its process is usually only milliseconds from listening.
    const Duration waited = now() - *requester_.asking_since;
    requester_.next_ask = now() + std::clamp<Duration>(waited / 20, 2ms, 1s);
    co_return {};
  }

  Task<Result<>> relay(bool ready) {
    const Instant asked = now();
    const PodPtr pod = requester_.pod;
    const ContainerStatus main = pod->main_status() ? *pod->main_status() : ContainerStatus();
    requester_.relayed = Relayed{ready, main.restart_count, asked, false};
    const net::Request request{"POST", ready ? "/v1/become-ready" : "/v1/become-unready"};
    const auto done = co_await call(ready ? "relay_ready" : "relay_unready", request);
    if (!done) {
      note_silence(asked, done.error().message);
      co_return Failure(done.error());
    }
    requester_.silent_since.reset();
    requester_.relayed = Relayed{ready, main.restart_count, now()};
    if (ready && !requester_.path.empty()) count_actuation(*pod, main);
    co_return {};
  }

  void count_actuation(const Pod& pod, const ContainerStatus& main) {
    const WallTime started =
        main.state.running.value_or(api::ContainerPhase()).started_at.value_or(wall_now());
    commons_.metrics.actuations.observe(
        {{"exported_namespace", pod.metadata.ns},
         {"path", std::exchange(requester_.path, "")},
         {"instancesDeleted", std::to_string(requester_.instances_deleted)},
         {"isc_name", std::string(pod.annotation(annotation::server_config))}},
        wall_now() - started);
  }

  // From this write on, every controller knows that the requester is never to be bound again.
  Task<Result<>> give_up(Fault fault) {
    const PodPtr pod = requester_.pod;
    if (!replace_at_) {
      replace_at_ = wall_now() + commons_.setbacks.after_failure(*pod, now());
      commons_.events.record(kube::ref(*pod), notice_of(fault));
      log::warn("a requester has failed",
                {{"pod", kube::key_of(*pod).text()}, {"error", fault.message}});
    }
    std::vector<std::string> errors{fault.message};
    for (const std::string& line : fault.log) errors.push_back("log: " + line);
    Edit edit(pod);
    edit.annotate(annotation::status, status_text(errors))
        .annotate(annotation::replace_at, format_timestamp(*replace_at_, 3));
    co_return co_await owner_.write(std::move(edit));
  }

  NodeOwner& owner_;
  Requester& requester_;
  Commons& commons_ = owner_.commons;
  std::string trouble_;
  std::optional<WallTime> replace_at_;
};

}  // namespace

Task<> run_requester(NodeOwner& owner, std::shared_ptr<Requester> requester) {
  RequesterLane lane(owner, *requester);
  co_await drive(owner, lane);
}

}  // namespace drover::actuation
