#include "local/actions.h"

#include "base/text.h"
#include "local/keeper.h"
#include "local/log_file.h"
#include "net/client.h"

namespace drover::local {
namespace {

Task<Result<>> run_command(Command command) {
  constexpr std::size_t kept_output = 512;
  auto pipe = make_pipe();
  if (!pipe) co_return Failure(pipe.error());
  command.output = pipe->write_end.get();
  const auto process = co_await KeptProcess::start(command);
  if (!process) co_return Failure(process.error());
  pipe->write_end = Fd();
  std::string output;
  co_await pump(std::move(pipe->read_end), [&output](std::string_view text) {
    output += text.substr(0, kept_output - output.size());
  });
  const int code = co_await (*process)->wait();
  if (code == 0) co_return Result<>();
  co_return fail("the command exited with {}{}{}", code, trim(output).empty() ? "" : ": ",
                 valid_utf8(trim(output)));
}

Result<net::Origin> origin_of(const PortAction& action, const Target& target) {
  const auto port = resolve_port(*target.container, action.port);
  if (!port) return Failure(port.error());
  net::Origin origin{.address = {action.host.empty() ? target.ip : action.host, *port}};
  if (action.scheme != "HTTPS") return origin;
  // A pod's certificate does not name its address, so no node checks it.
  return net::TlsContext::client({.skip_verification = true}).transform([&](auto tls) {
    origin.tls = std::move(tls);
    return origin;
  });
}

net::Request request_of(const PortAction& action) {
  net::Request request{.target = action.path.starts_with('/') ? "" : "/",
                       .headers = {{"Connection", "close"}}};
  for (const char c : action.path) {
    request.target += c > ' ' && c <= '~' ? std::string(1, c) : net::percent_encode({&c, 1});
  }
  bool has_agent = false;
  for (const EnvVar& header : action.http_headers) {
    request.headers.emplace_back(header.name, header.value);
    has_agent |= equals_ignoring_case(header.name, "user-agent");
  }
  if (!has_agent) request.headers.emplace_back("User-Agent", "kube-probe/drover");
  return request;
}

Task<Result<>> call_port(const PortAction& action, const Target& target, bool is_http,
                         Duration timeout) {
  const auto origin = origin_of(action, target);
  if (!origin) co_return Failure(origin.error());
  if (!is_http) co_return (co_await net::dial(*origin, timeout)).transform([](const auto&) {});
  net::HttpClient client(*origin);
  const net::Request request = request_of(action);
  auto reply = co_await client.open(request, timeout);
  if (!reply) co_return Failure(reply.error());
  const int status = reply->head().status;
  // Leaving a short answer unread would show in the server's log as a broken connection.
  co_await reply->read_all(10U << 10U, now() + timeout / 4);
  if (status >= 200 && status < 400) co_return Result<>();
  co_return fail("GET {} answered with status {}", request.target, status);
}

Task<Result<>> act(const Action& action, const Target& target, Duration timeout) {
  if (action.exec) co_return co_await run_command(target.launch->beside(action.exec->command));
  if (action.http_get) co_return co_await call_port(*action.http_get, target, true, timeout);
  if (const auto& port = action.tcp_socket ? action.tcp_socket : action.grpc) {
    co_return co_await call_port(*port, target, false, timeout);
  }
  if (!action.sleep) co_return fail("this kind of action is not supported");
  co_await sleep_for(spec_seconds(action.sleep->seconds));
  co_return Result<>();
}

}  // namespace

Result<std::uint16_t> resolve_port(const Container& container, const kube::IntOrString& port) {
  const auto* name = std::get_if<std::string>(&port);
  if (name == nullptr) return static_cast<std::uint16_t>(std::get<std::int32_t>(port));
  const auto found = std::ranges::find(container.ports, *name, &ContainerPort::name);
  if (found == container.ports.end()) return fail("the container has no port named {:?}", *name);
  return static_cast<std::uint16_t>(found->container_port);
}

Action action_of(const Probe& probe, const Container& container) {
  Action action = static_cast<const Action&>(probe);
  if (!action.exec) return action;
  Environment written;
  for (const EnvVar& variable : container.env) written[variable.name] = variable.value;
  for (std::string& word : action.exec->command) word = expand(word, written);
  return action;
}

Task<Result<>> perform(const Action& action, const Target& target, Duration timeout) {
  return with_timeout(timeout, act(action, target, timeout));
}

bool ProbeTally::record(bool success, Instant time) {
  const bool counts = success || time >= next_counted_;
  if (counts) {
    next_counted_ = time + spec_seconds(probe_->period_seconds);
    streak_ = success == last_success_ ? streak_ + 1 : 1;
    last_success_ = success;
    const std::int32_t needed = success ? probe_->success_threshold : probe_->failure_threshold;
    streak_ = std::min(streak_, needed);
    if (streak_ == needed) verdict_ = success ? Verdict::passing : Verdict::failing;
  }
  eager_ = eager_ && !success;
  next_probe_ = eager_ ? std::min(next_counted_, time + pause_) : next_counted_;
  pause_ = std::min<Duration>(pause_ * 5 / 4, 1s);
  return counts;
}

}  // namespace drover::local
