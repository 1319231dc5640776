#include <cstdio>
#include <exception>

#include <CLI/CLI.hpp>

#include "base/async.h"
#include "base/files.h"
#include "bench/load/load.h"

namespace drover::load {
namespace {

int run(int argc, char** argv) {
  CLI::App app("Sends chats to drover-sim or a proxy of it, and checks every answer.",
               "drover-load");
  app.footer("Example:\n  drover-load 127.0.0.1:8000 --bytes 200000 --seconds 5");
  app.option_defaults()->always_capture_default();
  app.get_formatter()->enable_footer_formatting(false);
  Plan plan;
  std::string target;
  std::string mode = "requests";
  double seconds = 1;
  const std::map<std::string, Mode> modes{
      {"requests", Mode::requests}, {"streams", Mode::streams}, {"hold", Mode::hold}};
  app.add_option("target", target, "HOST:PORT")->required();
  app.add_option("--mode", mode, "Send whole requests, read streams, or hold them until SIGTERM")
      ->check(CLI::IsMember(modes));
  app.add_option("--connections", plan.connections)->check(CLI::Range(1, 1'000'000));
  app.add_option("--bytes", plan.shape.bytes, "Of each request's body")
      ->check(CLI::Range(Chats::smallest, 64UZ << 20U));
  app.add_option("--tokens", plan.shape.tokens, "Of each answer")->check(CLI::Range(2, 100'000));
  app.add_option("--seconds", seconds, "How long to send whole requests")
      ->check(CLI::Range(0.0, 3600.0));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  plan.mode = modes.at(mode);
  plan.duration = from_seconds(seconds);

  raise_open_file_limit();
  Loop loop;
  const Result<> outcome = net::HostPort::parse(target).and_then([&](const net::HostPort& address) {
    plan.target = address;
    return block_on(run_load(plan));
  });
  if (!outcome) fmt::print(stderr, "drover-load: {}\n", outcome.error().message);
  return outcome ? 0 : 1;
}

}  // namespace
}  // namespace drover::load

int main(int argc, char** argv) {
  try {
    return drover::load::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "drover-load: %s\n", error.what());  // NOLINT(modernize-use-std-print)
    return 1;
  }
}
