#include "local/supervisor.h"

#include <map>
#include <ranges>

#include "base/text.h"
#include "local/bootstrap.h"
#include "local/credentials.h"
#include "local/layout.h"
#include "local/part.h"
#include "local/process_table.h"
#include "net/client.h"

namespace drover::local {
namespace {

constexpr Duration start_limit = 3min;

// The gateway drains before the pods go. The others would spend seconds on a graceful end that they
// do not need: only etcd has state, and it is on disk once its one client is gone.
constexpr std::pair<std::string_view, Duration> stop_order[] = {
    {"kube-scheduler", 0s}, {"kube-controller-manager", 0s}, {"drover", 2s},
    {"node-agent", 10s},    {"kube-apiserver", 0s},          {"etcd", 100ms}};

std::string url_of(net::HostPort address) {
  if (address.port == 0) return "";
  if (address.host.empty() || address.host == "0.0.0.0" || address.host == "::") {
    address.host = loopback;
  }
  return "http://" + address.text();
}

class Supervisor {
 public:
  explicit Supervisor(Layout layout)
      : layout_(std::move(layout)),
        journal_(layout_.folder.log("supervisor")),
        status_{.gateway = url_of(layout_.gateway),
                .metrics = url_of({std::string(loopback), layout_.metrics_port}),
                .console = url_of({std::string(loopback), layout_.console_port}),
                .pids = {{"supervisor", ::getpid()}}} {}

  // Returns when the cluster should stop.
  Task<> run(std::function<void(const ClusterStatus&)> on_ready) {
    publish();
    if (!co_await with_deadline(now() + start_limit, race(start(), first_failure()))) {
      failure_ = parts_.at(awaited_part_)
                     ->explain(fmt::format("was not ready after {}: {}",
                                           format_duration(start_limit), awaited_problem_));
    }
    if (failure_) co_return;
    status_.ready = true;
    publish();
    note("the cluster is ready");
    on_ready(status_);
    while (owns_folder()) co_await sleep_for(250ms);
  }

  Task<Result<>> stop() {
    const bool was_ready = std::exchange(status_.ready, false);
    const std::optional<Error> failure = failure_;
    publish();
    note("stopping");
    for (const auto& [name, grace] : stop_order) {
      const auto part = parts_.find(name);
      if (part != parts_.end()) co_await part->second->stop(grace);
    }
    if (owns_folder()) {
      co_await kill_strays(layout_.folder.pods());
      layout_.folder.withdraw_status();
    }
    note("stopped");
    if (failure) co_return Failure(*failure);
    if (!was_ready) co_return fail("stopped before the cluster was ready");
    co_return Result<>();
  }

 private:
  Task<> start() {
    auto started = co_await start_parts();
    if (!started) failure_ = started.error();
  }

  Task<> first_failure() {
    while (!failure_) co_await failed_.wait();
  }

  Task<Result<>> start_parts() {
    const Folder& folder = layout_.folder;
    const auto etcd = secured_origin(folder, layout_.etcd_port, "etcd-ca", "etcd-client");
    const auto api = secured_origin(folder, layout_.api_port, "api-ca", "admin");
    const auto node = secured_origin(folder, layout_.node_port, "node-ca", "node-client");
    for (const auto* origin : {&etcd, &api, &node}) {
      if (!*origin) co_return Failure(origin->error());
    }

    // Each waits for what it calls, because a refused call would cost it a second of backoff.
    launch("etcd", etcd_command(layout_));
    co_await answers("etcd", *etcd, "/health");
    launch("kube-apiserver", api_server_command(layout_));
    co_await answers("kube-apiserver", *api, "/readyz");
    launch("kube-scheduler", scheduler_command(layout_));
    Result<> applied = co_await bootstrap(layout_);
    // Its garbage collector would take half a minute to learn of a kind that came later.
    launch("kube-controller-manager", controller_manager_command(layout_));
    launch("node-agent", node_agent_command(layout_));
    // Giving up would take away the API server, through which alone a user can remove the cause.
    while (!applied && applied.error().cause != Cause::malformed) {
      awaited_problem_ = applied.error().message;
      note(awaited_problem_);
      co_await sleep_for(1s);
      applied = co_await bootstrap(layout_);
    }
    if (!applied) co_return applied;
    if (layout_.options.runs_drover()) launch("drover", drover_command(layout_));
    co_await answers("kube-controller-manager", *api,
                     "/api/v1/namespaces/default/serviceaccounts/default");
    co_await answers("node-agent", *node, "/readyz");
    if (layout_.options.runs_drover()) {
      const net::Origin metrics{.address = {std::string(loopback), layout_.metrics_port}};
      co_await answers("drover", metrics, "/readyz");
    }
    co_return Result<>();
  }

  void launch(std::string_view name, Command command) {
    parts_.emplace(name,
                   std::make_unique<Part>(
                       std::string(name), std::move(command), layout_.folder.log(name),
                       [this](const Part& part, const std::string& news) { hear(part, news); }));
  }

  // Asks until the answer is 200. `part` is blamed if that never happens.
  Task<> answers(std::string_view part, net::Origin origin, std::string path) {
    awaited_part_ = part;
    net::HttpClient client(std::move(origin));
    const net::Request request{.target = std::move(path)};
    while (true) {
      const auto reply = co_await client.fetch(request, 5s);
      if (reply && reply->head.status == 200) break;
      awaited_problem_ = fmt::format(
          "GET {}: {}", request.target,
          reply ? fmt::format("{} {:?}", reply->head.status, truncate(reply->body, 2000))
                : reply.error().message);
      co_await sleep_for(20ms);
    }
    note(fmt::format("{} is ready", part));
  }

  // While the cluster starts, a part that ends is a failure. Later it is only restarted.
  void hear(const Part& part, const std::string& news) {
    note(fmt::format("{} {}", part.name(), news));
    if (const auto pid = part.pid()) {
      status_.pids[part.name()] = *pid;
    } else {
      status_.pids.erase(part.name());
      if (!status_.ready && !failure_) failure_ = part.explain(news);
      failed_.notify_all();
    }
    publish();
  }

  // Not once it has been deleted, even if another cluster now has a folder of the same name.
  bool owns_folder() const { return layout_.folder.claim_identity() == claim_; }

  void publish() {
    if (!owns_folder()) return;
    const auto published = layout_.folder.publish(status_);
    if (!published) note(published.error().message);
  }

  void note(std::string_view text) {
    journal_.append(fmt::format("{} {}\n", format_timestamp(wall_now(), 3), text));
  }

  Layout layout_;
  std::optional<ino_t> claim_ = layout_.folder.claim_identity();
  LogFile journal_;
  ClusterStatus status_;
  std::string_view awaited_part_ = "etcd";
  std::string awaited_problem_;
  std::optional<Error> failure_;
  Event failed_;
  std::map<std::string_view, std::unique_ptr<Part>> parts_;
};

}  // namespace

Task<> clear_remains(const Folder& folder) {
  const auto stale = folder.status();
  if (!stale) co_return;
  // The kernel is killing them. They are only waited for, since by now a pid may be another's.
  co_await wait_until_gone(std::ranges::to<std::vector>(std::views::values(stale->pids)), 2s);
  co_await kill_strays(folder.pods());
  folder.withdraw_status();
}

Task<Result<>> supervise(const Folder& folder, const ClusterOptions& options, StopSignals& signals,
                         std::function<void(const ClusterStatus&)> on_ready) {
  co_await clear_remains(folder);
  Reservations reservations;
  auto layout = lay_out(folder, options, reservations);
  if (!layout) co_return Failure(layout.error());
  if (auto written = write_credentials(folder, layout->api_port); !written) co_return written;

  Supervisor supervisor(std::move(*layout));
  co_await race(supervisor.run(std::move(on_ready)), signals.next());
  co_return co_await supervisor.stop();
}

}  // namespace drover::local
