#include "local/cluster.h"

#include <csignal>

#include <fmt/ranges.h>

#include "base/async.h"
#include "base/log.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/text.h"
#include "capacity/planner/catalog.h"
#include "local/layout.h"
#include "local/node.h"
#include "local/process_table.h"
#include "local/supervisor.h"

namespace drover::local {
namespace {

// Both are longer than the supervisor's own limits, and matter only if it is stuck.
constexpr Duration supervisor_start_limit = 4min;
constexpr Duration supervisor_stop_limit = 30s;

std::optional<ClusterStatus> status_if_ready(const Folder& folder) {
  auto status = folder.status();
  if (status && status->ready && folder.supervisor() == status->pids["supervisor"]) return status;
  return std::nullopt;
}

// Sees out another supervisor that is starting or stopping. True if its cluster is ready.
Task<Result<bool>> report_running(const Folder& folder, const ClusterOptions& options,
                                  const OnReady& on_ready) {
  const Instant deadline = now() + supervisor_start_limit;
  while (const auto holder = folder.supervisor()) {
    if (const auto status = status_if_ready(folder)) {
      if (options.listen || !options.components.empty() || !options.nodes.empty() ||
          !options.catalog.empty()) {
        log::warn("the cluster is running already, so flags change nothing until `drover down`");
      }
      on_ready(folder, *status);
      co_return true;
    }
    if (now() >= deadline) {
      co_return fail(Cause::timeout, "process {} holds {} and is not ready: run `drover down`",
                     *holder, folder.root().native());
    }
    co_await sleep_for(20ms);
  }
  co_return false;
}

Command supervisor_command(const Folder& folder, const ClusterOptions& options) {
  Command command{.argv = {options.program, "up", "--foreground", "--dir", folder.root()},
                  .signal_when_orphaned = 0};
  if (options.listen) command.argv.push_back("--listen=" + options.listen->text());
  if (!options.components.empty()) {
    command.argv.push_back(fmt::format("--components={}", fmt::join(options.components, ",")));
  }
  for (const std::string& node : options.nodes) command.argv.push_back("--node=" + node);
  if (!options.catalog.empty()) command.argv.push_back("--catalog=" + options.catalog.native());
  if (options.allow_online) command.argv.emplace_back("--allow-online");
  if (options.allow_code) command.argv.emplace_back("--allow-code");
  return command;
}

Result<> check_options(const ClusterOptions& options) {
  if (auto found = check_programs(); !found) return found;
  for (const std::string& node : options.nodes) {
    const auto parsed = parse_simulated_node(node, Machine());
    if (!parsed) return wrap(parsed.error(), "--node");
  }
  if (options.catalog.empty()) return {};
  const auto catalog = capacity::read_catalog(options.catalog);
  return catalog ? Result<>() : wrap(catalog.error(), "--catalog");
}

Task<> becomes_ready(const Folder& folder) {
  while (!status_if_ready(folder)) co_await sleep_for(10ms);
}

// A supervisor that gives up prints why, and exits.
Task<> gives_up(Fd errors, std::string& why) {
  const std::string printed = (co_await read_to_end(std::move(errors), 1U << 20U)).value_or("");
  std::string_view words = trim(printed);
  if (words.starts_with("drover: ")) words = cut(words, " ")->second;
  why = words.empty() ? "the supervisor ended before the cluster was ready" : words;
}

}  // namespace

Task<Result<>> up_in_background(ClusterOptions options, OnReady on_ready) {
  const auto folder = Folder::at(options.dir);
  if (!folder) co_return Failure(folder.error());
  const auto running = co_await report_running(*folder, options, on_ready);
  if (!running || *running) co_return running.transform([](bool) {});

  StopSignals signals;
  auto errors = make_pipe();
  if (!errors) co_return Failure(errors.error());
  Command command = supervisor_command(*folder, options);
  command.errors = errors->write_end.get();
  auto supervisor = Process::start(command);
  if (!supervisor) co_return Failure(supervisor.error());
  errors->write_end = Fd();

  std::string problem = "stopped before the cluster was ready";
  co_await with_deadline(
      now() + supervisor_start_limit,
      race(signals.next(),
           race(becomes_ready(*folder), gives_up(std::move(errors->read_end), problem))));
  if (const auto status = status_if_ready(*folder)) {
    supervisor->detach();
    on_ready(*folder, *status);
    co_return Result<>();
  }
  co_await supervisor->stop(supervisor_stop_limit);
  co_return fail("{}", problem);
}

Task<Result<>> up_in_foreground(ClusterOptions options, OnReady on_ready) {
  while (true) {  // Again only if another `up` wins the folder between our look and our claim.
    const auto folder = Folder::at(options.dir);
    if (!folder) co_return Failure(folder.error());
    const auto running = co_await report_running(*folder, options, on_ready);
    if (!running || *running) co_return running.transform([](bool) {});
    if (auto usable = check_options(options); !usable) co_return usable;

    StopSignals signals;
    const auto claim = folder->claim();
    if (!claim && claim.error().cause == Cause::busy) continue;
    if (!claim) co_return Failure(claim.error());
    co_return co_await supervise(*folder, options, signals,
                                 [&](const ClusterStatus& status) { on_ready(*folder, status); });
  }
}

Task<Result<bool>> down(std::filesystem::path dir) {
  const auto folder = Folder::at(dir);
  if (!folder) co_return Failure(folder.error());
  const std::optional<pid_t> supervisor = folder->supervisor();
  if (supervisor) {
    if (*supervisor <= 0) co_return fail("the cluster's supervisor is in another PID namespace");
    if (::kill(*supervisor, SIGTERM) != 0 && errno != ESRCH) {
      co_return system_failure(fmt::format("cannot stop process {}", *supervisor));
    }
    ::kill(*supervisor, SIGCONT);
    const std::vector<pid_t> awaited(1, *supervisor);
    if (!co_await wait_until_gone(awaited, supervisor_stop_limit)) {
      ::kill(*supervisor, SIGKILL);
      co_await wait_until_gone(awaited, 5s);
    }
  }
  // Under the claim, so that a cluster which has started meanwhile is left alone.
  if (folder->status()) {
    if (const auto claim = folder->claim()) co_await clear_remains(*folder);
  }
  co_return supervisor.has_value();
}

}  // namespace drover::local
