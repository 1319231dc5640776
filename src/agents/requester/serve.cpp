#include "agents/requester/serve.h"

#include <unistd.h>

#include <algorithm>

#include <boost/json/serialize.hpp>

#include "agents/gpus.h"
#include "base/files.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "net/json_response.h"
#include "net/server.h"

namespace drover::agents::requester {
namespace {

constexpr std::size_t longest_chunk = 4U << 20U;
constexpr std::size_t all_chunks = 16U << 20U;

net::Response text_reply(int status, std::string_view line) {
  return {.status = status, .body = fmt::format("{}\n", line)};
}

net::Response json_reply(const boost::json::value& value) {
  return net::json_text_response(200, boost::json::serialize(value));
}

net::Response wrong_method(std::string_view method) {
  net::Response refusal = text_reply(405, fmt::format("this route takes {}", method));
  refusal.headers.emplace_back("Allow", method);
  return refusal;
}

bool has_method(const net::Head& request, std::string_view method) {
  return request.method == method || (method == "GET" && request.method == "HEAD");
}

class Requester {
 public:
  explicit Requester(Token token) : token_(std::move(token)) { search_.spawn(find_gpus()); }

  Task<> probe(net::Exchange& exchange) const {
    const net::Head& request = exchange.request();
    const net::Response response = request.path() != "/ready"    ? text_reply(404, "no such route")
                                   : !has_method(request, "GET") ? wrong_method("GET")
                                   : ready_ ? text_reply(200, "OK")
                                            : text_reply(503, "the engine is not ready");
    co_await exchange.respond(response);
  }

  Task<> coordinate(net::Exchange& exchange) {
    const net::Response response = co_await answer(exchange);
    co_await exchange.respond(response);
  }

 private:
  Task<net::Response> answer(net::Exchange& exchange) {
    const net::Head& request = exchange.request();
    if (!token_.admits(request)) {
      net::Response refusal = text_reply(401, "the token is missing or wrong");
      refusal.headers.emplace_back("WWW-Authenticate", "Bearer");
      co_return refusal;
    }
    const std::string_view path = request.path();
    const bool lists = path == "/v1/dual-pods/accelerators";
    if (lists || path == "/v1/dual-pods/accelerator-memory-usage") {
      if (!has_method(request, "GET")) co_return wrong_method("GET");
      co_return co_await (lists ? list_gpus() : measure_gpus());
    }
    const bool logs = path == "/v1/set-log";
    if (!logs && path != "/v1/become-ready" && path != "/v1/become-unready") {
      co_return text_reply(404, "no such route");
    }
    if (!has_method(request, "POST")) co_return wrong_method("POST");
    if (logs) co_return co_await extend_log(exchange);
    ready_ = path == "/v1/become-ready";
    log::info("the controller set the readiness", {{"ready", ready_}});
    co_return text_reply(200, "OK");
  }

  Task<> find_gpus() {
    const auto gpus = co_await visible_gpus();
    if (!gpus) {
      uuids_ = fail(
          "this container sees no GPU ({}): give it a limit of nvidia.com/gpu and an image with "
          "glibc, and its pod the "
          "NVIDIA runtime class unless that is the node's default",
          gpus.error().message);
      log::info(uuids_.error().message);  // A requester for a model on CPUs needs none.
      co_return;
    }
    uuids_.emplace();
    for (const Gpu& gpu : *gpus) uuids_->emplace_back(gpu.uuid);
    log::info("holding GPUs", {{"uuids", *uuids_}});
  }

  // A driver that was not ready at our start gets another chance.
  Task<net::Response> list_gpus() {
    if (!uuids_ && search_.empty()) search_.spawn(find_gpus());
    co_await search_.join();
    co_return uuids_ ? json_reply(*uuids_) : text_reply(500, uuids_.error().message);
  }

  static Task<net::Response> measure_gpus() {
    const auto used = co_await used_gpu_memory();
    co_return used ? json_reply(boost::json::value_from(*used))
                   : text_reply(500, used.error().message);
  }

  Task<net::Response> extend_log(net::Exchange& exchange) {
    const auto start =
        parse_number<std::uint64_t>(exchange.request().query("startPos").value_or(""));
    if (!start) co_return text_reply(400, "startPos must be a number from 0");
    net::Body chunk(&budget_);
    if (const auto read = co_await exchange.read_body(chunk, longest_chunk); !read) {
      co_return text_reply(read.error().cause == Cause::too_large ? 413 : 500,
                           "cannot read the chunk: " + read.error().message);
    }
    if (*start > logged_) {
      co_return text_reply(400, fmt::format("startPos is past the log's end at {}", logged_));
    }
    const std::string_view unseen = chunk.text().substr(std::min(logged_ - *start, chunk.size()));
    if (const auto written = write_all(STDOUT_FILENO, unseen); !written) {
      co_return text_reply(500, written.error().message);
    }
    logged_ += unseen.size();
    co_return text_reply(200, fmt::format("the log has {} bytes", logged_));
  }

  Token token_;
  bool ready_ = false;
  Result<boost::json::array> uuids_ = Failure(Error());
  std::uint64_t logged_ = 0;
  net::BodyBudget budget_{all_chunks};
  TaskGroup search_;
};

}  // namespace

Task<> serve(net::Listener coordination, net::Listener probes, Token token) {
  StopSignals signals;
  Requester requester(std::move(token));
  log::info("listening",
            {{"address", coordination.address().text()}, {"probes", probes.address().text()}});
  net::HttpServer for_controller([&](net::Exchange& call) { return requester.coordinate(call); });
  net::HttpServer for_kubelet([&](net::Exchange& call) { return requester.probe(call); });
  for_controller.listen(std::move(coordination));
  for_kubelet.listen(std::move(probes));
  co_await signals.next();  // Nothing is drained: another model may be waiting for the GPUs.
}

}  // namespace drover::agents::requester
