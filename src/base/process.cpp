#include "base/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/async.h"
#include "base/text.h"

namespace drover {
namespace {

// Newer than the oldest C library that we build for.
constexpr long pidfd_open_call = 434;
constexpr long close_range_call = 436;

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// From here to `become` runs between fork and exec, where only system calls are safe.

void close_from(int first) {
  if (::syscall(close_range_call, first, ~0U, 0) == 0) return;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const auto end = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1U << 16U));
  for (int fd = first; fd < end; ++fd) ::close(fd);
}

// Leaves the child with its three streams, and with `report` as descriptor 3 until exec.
bool arrange_descriptors(const Command& command, int& report) {
  std::array sources{command.input, command.output, command.errors, report};
  for (int& fd : sources) {  // Copies first: a source may sit where another must go.
    fd = ::fcntl(fd < 0 ? ::open("/dev/null", O_RDWR) : fd, F_DUPFD, sources.size());
    if (fd < 0) return false;
  }
  int target = 0;
  for (const int fd : sources) {
    if (::dup2(fd, target++) < 0) return false;
  }
  report = target - 1;
  close_from(target);
  return ::fcntl(report, F_SETFD, FD_CLOEXEC) == 0;
}

[[noreturn]] void become(const Command& command, const char* program, char** argv, char** envp,
                         pid_t parent, int report) {
  for (int number = 1; number < NSIG; ++number) std::ignore = std::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  if (command.own_session) ::setsid();
  if (command.signal_when_orphaned != 0) {
    ::prctl(PR_SET_PDEATHSIG, command.signal_when_orphaned);
    if (::getppid() != parent) ::_exit(127);
  }
  if (arrange_descriptors(command, report) &&
      (command.directory.empty() || ::chdir(command.directory.c_str()) == 0)) {
    ::execve(program, argv, envp);
  }
  const int code = errno;
  std::ignore = ::write(report, &code, sizeof code);
  ::_exit(127);
}

Task<Result<Captured>> collect(Process& process, Fd output, std::size_t limit) {
  auto text = co_await read_to_end(std::move(output), limit);
  if (!text) co_return Failure(text.error());
  const ExitStatus status = co_await process.wait();
  co_return Captured{status, std::move(*text)};
}

}  // namespace

Environment current_environment() {
  Environment variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    if (const auto pair = cut(*entry, "=")) variables.emplace(pair->first, pair->second);
  }
  return variables;
}

Result<std::filesystem::path> find_program(const std::string& name, std::string_view search_path) {
  if (name.contains('/')) return name;
  for (const std::string_view folder : split(search_path, ':')) {
    std::error_code ignored;
    auto candidate = std::filesystem::absolute(std::filesystem::path(folder) / name, ignored);
    if (std::filesystem::is_regular_file(candidate, ignored) &&
        ::access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return fail(Cause::not_found, "{:?} is not on PATH", name);
}

Result<Process> Process::start(const Command& command) {
  if (command.argv.empty()) return fail("no command was given");
  const auto path = command.environment.find("PATH");
  const auto program = find_program(
      command.argv.front(), path == command.environment.end() ? "/usr/bin:/bin" : path->second);
  if (!program) return Failure(program.error());

  std::vector<std::string> arguments = command.argv;
  std::vector<std::string> variables;
  variables.reserve(command.environment.size());
  for (const auto& [name, value] : command.environment) {
    variables.push_back(fmt::format("{}={}", name, value));
  }
  std::vector<char*> argv = c_strings(arguments);
  std::vector<char*> envp = c_strings(variables);

  auto report = make_pipe();
  if (!report) return Failure(report.error());
  ::fcntl(report->read_end.get(), F_SETFL, 0);

  // No handler of ours may run in the child.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid == 0) {
    become(command, program->c_str(), argv.data(), envp.data(), parent, report->write_end.get());
  }
  int code = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) return system_failure("fork", code);

  Process child(pid, command.own_session);
  report->write_end = Fd();
  if (::read(report->read_end.get(), &code, sizeof code) > 0) {
    return system_failure(fmt::format("cannot run {:?}", command.argv.front()), code);
  }
  return child;
}

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, -1)),
      leads_group_(other.leads_group_),
      status_(other.status_) {}

Process& Process::operator=(Process other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(leads_group_, other.leads_group_);
  std::swap(status_, other.status_);
  return *this;
}

Process::~Process() {
  if (pid_ < 0 || status_) return;
  signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (pid_ > 0 && !status_) ::kill(leads_group_ ? -pid_ : pid_, number);
}

bool Process::reap() {
  if (status_) return true;
  siginfo_t info{};
  ensure(::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0, "a child has one reaper");
  if (info.si_pid == 0) return false;
  signal(SIGKILL);  // What it left behind. Until it is reaped, nobody else can get the group's id.
  ::waitpid(pid_, nullptr, 0);
  status_ = info.si_code == CLD_EXITED
                ? ExitStatus{.code = info.si_status}
                : ExitStatus{.code = 128 + info.si_status, .signal = info.si_status};
  return true;
}

Task<ExitStatus> Process::wait() {
  if (!reap()) {
    Pollable exited(Fd(static_cast<int>(::syscall(pidfd_open_call, pid_, 0))));
    // Kernels before 5.3 have no pidfd, and are asked again instead.
    while (!reap()) co_await wait_until(exited.changed, exited.fd() < 0 ? now() + 20ms : never);
  }
  co_return status_.value_or(ExitStatus());
}

Task<ExitStatus> Process::stop(Duration grace) {
  signal(SIGTERM);
  if (!co_await with_deadline(now() + grace, wait())) signal(SIGKILL);
  co_return co_await wait();
}

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return system_failure("pipe");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Task<Result<std::string>> read_to_end(Fd read_end, std::size_t limit) {
  Pollable pipe(std::move(read_end));
  std::string text;
  std::array<char, 4096> block{};
  while (text.size() <= limit) {
    const ssize_t count = ::read(pipe.fd(), block.data(), block.size());
    if (count == 0) co_return text;
    if (count > 0) {
      text.append(block.data(), count);
    } else if (errno == EAGAIN) {
      co_await pipe.changed.wait();
    } else {
      co_return system_failure("read");
    }
  }
  co_return fail(Cause::too_large, "printed more than {} bytes", limit);
}

Task<Result<Captured>> capture(Command command, Duration timeout, std::size_t limit) {
  auto pipe = make_pipe();
  if (!pipe) co_return Failure(pipe.error());
  command.output = pipe->write_end.get();
  auto process = Process::start(command);
  if (!process) co_return Failure(process.error());
  pipe->write_end = Fd();
  co_return co_await with_timeout(timeout, collect(*process, std::move(pipe->read_end), limit));
}

}  // namespace drover
