#include "evaluation/log_follower.h"

#include "base/backoff.h"
#include "base/log.h"
#include "evaluation/pods/render.h"
#include "net/client.h"

namespace drover::evaluation {
namespace {

constexpr Duration patience_after_end = 10s;
constexpr Duration longest_silence = 10min;
constexpr Duration longest_replay = 2s;

}  // namespace

LogFollower::LogFollower(kube::Transport& api, kube::Ref pod, std::function<void()> changed)
    : api_(&api), pod_(std::move(pod)), changed_(std::move(changed)) {
  task_.spawn(run());
}

void LogFollower::finish() {
  if (!std::exchange(ended_, true)) ending_.notify_all();
}

Task<> LogFollower::run() {
  co_await race(keep_reading(), lose_patience());
  done_ = true;
  changed_();
}

Task<> LogFollower::lose_patience() {
  while (!ended_) co_await ending_.wait();
  co_await sleep_for(patience_after_end);
}

Task<> LogFollower::keep_reading() {
  Backoff pauses(500ms, 30s);
  while (true) {
    const bool is_last = ended_;
    const bool read_all = co_await read_once();
    if (!shown_.results.empty() || (is_last && read_all)) co_return;
    if (is_last || !ended_) co_await wait_until(ending_, now() + (is_last ? 1s : pauses.next()));
  }
}

Task<bool> LogFollower::read_once() {
  const net::Request request{
      .target = fmt::format("/api/v1/namespaces/{}/pods/{}/log?container={}&follow={}", pod_.key.ns,
                            pod_.key.name, main_container, !ended_)};
  const auto reply = co_await api_->send(request, 30s);
  if (!reply || (*reply)->status != 200) {
    log::debug("cannot read a job's log",
               {{"pod", pod_.key.text()},
                {"error", reply ? std::to_string((*reply)->status) : reply.error().message}});
    co_return false;
  }
  const Instant opened = now();
  LogReader reader;
  while (shown_.results.empty()) {
    const auto piece = co_await (*reply)->read(now() + longest_silence);
    if (!piece || piece->empty()) co_return piece.has_value();
    const std::size_t before = reader.progress().reports;
    reader.feed(*piece);
    const Progress& read = reader.progress();
    // A replay must not turn the bars back, but a rotated log never catches up.
    const bool is_news =
        read.reports > shown_.reports || now() > opened + longest_replay || !read.results.empty();
    if (read.reports != before && is_news) {
      shown_ = read;
      changed_();
    }
    co_await Yield();
  }
  co_return true;
}

}  // namespace drover::evaluation
