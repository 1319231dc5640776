#include "agents/driver/git_tasks.h"

#include <algorithm>

#include "agents/driver/folders.h"
#include "artifacts/folder.h"
#include "base/async.h"
#include "base/text.h"

namespace drover::driver {
namespace {

constexpr Duration longest_clone = 10min;
constexpr std::uintmax_t max_clone_bytes = 2ULL << 30U;
constexpr std::size_t max_git_output = 64U << 10U;

class Git {
 public:
  Git(std::filesystem::path folder, Environment environment)
      : folder_(std::move(folder)), environment_(std::move(environment)) {
    environment_["GIT_TERMINAL_PROMPT"] = "0";
    environment_["GIT_ALLOW_PROTOCOL"] = "https";
    environment_["GIT_LFS_SKIP_SMUDGE"] = "1";
  }

  Task<Result<>> clone(const std::string& url) {
    // Links become plain files, so that none can lead out of the clone.
    return run({"clone", "--quiet", "--no-checkout", "--filter=blob:none",
                "--template=", "--config=core.symlinks=false", "--", url, "."});
  }

  Task<Result<>> check_out(const std::string& revision) {
    return run({"checkout", "--quiet", "--force", revision, "--"});
  }

 private:
  Task<Result<>> run(std::vector<std::string> argv) {
    auto pipe = make_pipe();
    if (!pipe) co_return Failure(pipe.error());
    argv.insert(argv.begin(), "git");
    auto process = Process::start({.argv = std::move(argv),
                                   .environment = environment_,
                                   .directory = folder_,
                                   .errors = pipe->write_end.get()});
    if (!process) co_return Failure(process.error());
    pipe->write_end = Fd();
    const auto errors = co_await read_to_end(std::move(pipe->read_end), max_git_output);
    if (!errors) co_return wrap(errors.error(), "git");
    const ExitStatus status = co_await process->wait();
    if (status.code != 0) co_return fail("{}", truncate(trim(*errors), 1000));
    co_return Result<>();
  }

  std::filesystem::path folder_;
  Environment environment_;
};

Task<> clone_revision(Git& git, const GitSource& source, Result<>& outcome) {
  Result<> done = co_await git.clone(source.url);
  if (done && !source.branch.empty()) done = co_await git.check_out(source.branch);
  if (done && !source.commit.empty()) done = co_await git.check_out(source.commit);
  if (done && source.branch.empty() && source.commit.empty()) {
    done = co_await git.check_out("main");
    if (!done) done = co_await git.check_out("HEAD");
  }
  outcome = std::move(done);
}

Task<> watch_clone(const std::filesystem::path& folder, Result<>& outcome) {
  for (const Instant deadline = now() + longest_clone; now() < deadline;) {
    co_await sleep_for(1s);
    std::uintmax_t bytes = 0;
    for (const auto& file : files_under(folder).value_or(FileSet())) {
      std::error_code gone;
      const std::uintmax_t size = std::filesystem::file_size(file, gone);
      if (!gone) bytes += size;
    }
    if (bytes > max_clone_bytes) {
      outcome = fail(Cause::too_large, "it is larger than {} GiB", max_clone_bytes >> 30U);
      co_return;
    }
  }
  outcome = fail(Cause::timeout, "it took longer than {}", format_duration(longest_clone));
}

Result<> check_git_source(const GitSource& source) {
  if (!source.url.starts_with("https://")) return fail("the URL must begin with https://");
  if (source.branch.starts_with('-')) return fail("the branch must not begin with -");
  if (!std::ranges::all_of(source.commit, [](char c) { return hex_value(c) >= 0; })) {
    return fail("the commit must be hexadecimal digits");
  }
  return {};
}

Result<> copy_git_tasks(const std::filesystem::path& clone, const std::string& path,
                        const std::filesystem::path& tasks) {
  remove_folder(clone / ".git");
  std::error_code error;
  if (!std::filesystem::exists(clone / path, error)) return fail("it has no {}", path);
  const std::filesystem::path name = path.empty() ? "git" : std::filesystem::path(path).filename();
  using Copying = std::filesystem::copy_options;
  std::filesystem::copy(clone / path, tasks / name,
                        Copying::recursive | Copying::overwrite_existing | Copying::skip_symlinks,
                        error);
  if (error) return fail("cannot copy to {}: {}", tasks.string(), error.message());
  return {};
}

}  // namespace

Task<Result<>> fetch_git_tasks(GitSource source, std::filesystem::path scratch,
                               std::filesystem::path tasks, Environment environment) {
  const std::size_t start = std::min(source.path.find_first_not_of('/'), source.path.size());
  const auto path = artifacts::safe_name(source.path.substr(start));
  Result<> outcome = path ? check_git_source(source) : fail("the path: {}", path.error().message);
  if (outcome) outcome = make_folder(scratch).and_then([&] { return make_folder(tasks); });
  if (outcome) {
    Git git(scratch, std::move(environment));
    co_await race(clone_revision(git, source, outcome), watch_clone(scratch, outcome));
  }
  if (outcome) outcome = copy_git_tasks(scratch, *path, tasks);
  remove_folder(scratch);
  if (!outcome) co_return wrap(outcome.error(), "cannot get the tasks from git");
  co_return outcome;
}

}  // namespace drover::driver
