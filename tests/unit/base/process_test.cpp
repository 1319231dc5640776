#include "base/process.h"

#include <fcntl.h>

#include <csignal>

#include "base/files.h"
#include "base/signals.h"
#include "tests/support/check.h"

namespace drover {
namespace {

using testing::HasSubstr;

class Processes : public testing::Test {
 protected:
  static Result<Captured> run(std::vector<std::string> argv, Duration timeout = 30s) {
    return block_on(capture({.argv = std::move(argv)}, timeout, 4096));
  }

  Loop loop;
};

TEST_F(Processes, ArgumentsReachTheProgramUntouched) {
  EXPECT_EQ(must(run({"printf", "%s", "$HOME; `id` *"})).output, "$HOME; `id` *");
}

TEST_F(Processes, ReportsCodesAndSignals) {
  EXPECT_EQ(must(run({"sh", "-c", "exit 3"})).status.code, 3);
  const ExitStatus killed = must(run({"sh", "-c", "kill -PIPE $$"})).status;
  EXPECT_EQ(killed.signal, SIGPIPE) << "the child must not inherit that we ignore SIGPIPE";
  EXPECT_EQ(killed.code, 128 + SIGPIPE);
}

TEST_F(Processes, NamesWhatCouldNotBeRun) {
  EXPECT_THAT(error_of(run({"no-such-program"})), HasSubstr("\"no-such-program\" is not on PATH"));
  EXPECT_THAT(error_of(run({"/dev/null"})), HasSubstr("Permission denied"));
}

TEST_F(Processes, OutputAndTimeAreBounded) {
  EXPECT_EQ(run({"yes"}).error().cause, Cause::too_large);
  EXPECT_EQ(run({"sleep", "600"}, 20ms).error().cause, Cause::timeout);
}

TEST_F(Processes, AChildInheritsNoDescriptor) {
  const Fd leak(::fcntl(0, F_DUPFD, 200));
  EXPECT_NE(must(run({"test", "-e", fmt::format("/proc/self/fd/{}", leak.get())})).status.code, 0);
}

TEST_F(Processes, WhatAChildLeavesBehindEndsWithIt) {
  Pipe pipe = must(make_pipe());
  Process child =
      must(Process::start({.argv = {"sh", "-c", "sleep 600 &"}, .output = pipe.write_end.get()}));
  pipe.write_end = Fd();
  block_on(child.wait());
  // The pipe closes only once the grandchild, which holds it, is gone.
  EXPECT_EQ(block_on(with_timeout(30s, read_to_end(std::move(pipe.read_end), 10))), "");
}

TEST_F(Processes, EachStopSignalIsSeenOnce) {
  StopSignals signals;
  ASSERT_EQ(std::raise(SIGTERM), 0);
  ASSERT_EQ(std::raise(SIGINT), 0);
  EXPECT_TRUE(block_on(with_deadline(now() + 30s, signals.next())));
  EXPECT_TRUE(block_on(with_deadline(now() + 30s, signals.next())));
  EXPECT_FALSE(block_on(with_deadline(now() + 5ms, signals.next())));
}

TEST(Files, AreWrittenForTheirOwnerAloneAndReadWithALimit) {
  const std::filesystem::path path =
      fmt::format("{}/drover-file-{}", testing::TempDir(), ::getpid());
  must(write_file(path, "hello"));
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms(0600));
  EXPECT_EQ(read_file(path), "hello");
  EXPECT_EQ(read_file(path, 4).error().cause, Cause::too_large);
  std::filesystem::remove(path);
  EXPECT_EQ(read_file(path).error().cause, Cause::not_found);
}

}  // namespace
}  // namespace drover
