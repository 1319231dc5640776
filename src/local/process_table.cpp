#include "local/process_table.h"

#include <csignal>

#include "base/async.h"
#include "base/files.h"
#include "base/text.h"

namespace drover::local {
namespace {

struct ProcessFacts {
  pid_t parent = 0;
  bool alive = false;
};

ProcessFacts facts_of(pid_t pid) {
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  // The name before the fields may hold anything, spaces and brackets too.
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  constexpr std::size_t threads = 17;
  if (fields.size() <= threads) return {};
  const bool ended =
      (fields[0] == "Z" || fields[0] == "X") && parse_number<int>(fields[threads]) <= 1;
  return {.parent = parse_number<pid_t>(fields[1]).value_or(0), .alive = !ended};
}

std::vector<pid_t> processes_where(const std::function<bool(pid_t)>& wanted) {
  std::vector<pid_t> found;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry("/proc", ignored), end; entry != end;
       entry.increment(ignored)) {
    const auto pid = parse_number<pid_t>(entry->path().filename().native());
    if (pid && wanted(*pid)) found.push_back(*pid);
  }
  return found;
}

bool is_marked(pid_t pid, const std::string& marker) {
  const std::string variables = read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
  return std::ranges::any_of(split(variables, '\0'), [&](std::string_view variable) {
    return variable.starts_with(marker) &&
           (variable.size() == marker.size() || variable[marker.size()] == '/');
  });
}

}  // namespace

bool is_alive(pid_t pid) { return facts_of(pid).alive; }

Task<bool> wait_until_gone(std::vector<pid_t> pids, Duration limit) {
  const Instant deadline = now() + limit;
  while (std::ranges::any_of(pids, is_alive)) {
    if (now() >= deadline) co_return false;
    co_await sleep_for(3ms);
  }
  co_return true;
}

std::vector<pid_t> children_of(pid_t parent) {
  return processes_where([parent](pid_t pid) { return facts_of(pid).parent == parent; });
}

Task<> kill_strays(std::filesystem::path folder) {
  const std::string marker = fmt::format("{}={}", container_marker, folder.native());
  const Instant deadline = now() + 5s;
  while (now() < deadline) {  // Again, because one may have forked meanwhile.
    const std::vector<pid_t> strays =
        processes_where([&](pid_t pid) { return pid != ::getpid() && is_marked(pid, marker); });
    if (strays.empty()) co_return;
    for (const pid_t pid : strays) ::kill(pid, SIGKILL);
    co_await sleep_for(1ms);
    co_await wait_until_gone(strays, deadline - now());
  }
}

}  // namespace drover::local
