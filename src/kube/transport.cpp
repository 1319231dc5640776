#include "kube/transport.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "kube/credentials.h"
#include "net/client.h"

namespace drover::kube {
namespace {

// The connections made with one set of certificates.
struct Link {
  explicit Link(net::Origin origin)
      : http(std::move(origin), {.idle_timeout = 30s, .max_idle = 16}) {}

  net::HttpClient http;
  bool retired = false;
  Event retirement;
};

class HttpIncoming : public Incoming {
 public:
  HttpIncoming(net::Reply reply, std::shared_ptr<Link> link)
      : link_(std::move(link)), reply_(std::move(reply)) {
    status = reply_.head().status;
    const auto seconds = parse_number<std::uint32_t>(reply_.head().get("retry-after"));
    if (seconds) retry_after = std::chrono::seconds(*seconds);
  }

  Task<Result<std::string_view>> read(Instant deadline) override {
    Result<std::string_view> piece;
    if (reply_.done()) co_return piece;
    if (!link_) co_return co_await reply_.read_piece(deadline);
    // A watch would otherwise go on under a certificate that is no longer ours.
    piece = fail(Cause::closed, "the certificates were replaced");
    co_await race(retirement(), read_into(piece, deadline));
    co_return piece;
  }

 private:
  Task<> retirement() {
    while (!link_->retired) co_await link_->retirement.wait();
  }

  Task<> read_into(Result<std::string_view>& piece, Instant deadline) {
    piece = co_await reply_.read_piece(deadline);
  }

  std::shared_ptr<Link> link_;  // Null unless this is a watch.
  net::Reply reply_;
};

class HttpTransport : public Transport {
 public:
  explicit HttpTransport(Config config) : credentials_(std::move(config)) {}

  Result<> start() {
    if (auto loaded = credentials_.load(); !loaded) return loaded;
    return relink();
  }

  Task<Result<std::unique_ptr<Incoming>>> send(const net::Request& request,
                                               Duration timeout) override {
    for (bool is_repeat = false;; is_repeat = true) {
      if (const auto fresh = co_await credentials_.refresh(); !fresh) {
        co_return Failure(fresh.error());
      }
      if (const auto linked = relink(); !linked) {
        if (credentials_.config().exec) co_return Failure(linked.error());
        // A certificate and its key are replaced one after the other.
        log::warn("keeping the last good Kubernetes certificates",
                  {{"error", linked.error().message}});
      }
      const Identity identity = credentials_.identity();
      const std::shared_ptr<Link> link = link_;
      const net::Request signed_request = sign(request, identity);
      auto reply = co_await link->http.open(signed_request, timeout);
      if (!reply) co_return wrap(reply.error(), "the Kubernetes API server");
      // A 401 means that nothing was done, so any verb may be sent again with fresh credentials.
      if (reply->head().status == 401 && !is_repeat) {
        credentials_.reject(identity);
        continue;
      }
      const bool is_watch = request.target.contains("?watch=1");
      co_return std::make_unique<HttpIncoming>(std::move(*reply), is_watch ? link : nullptr);
    }
  }

 private:
  net::Request sign(net::Request request, const Identity& identity) const {
    const net::Url& server = credentials_.config().server;
    request.target.insert(0, server.path, 0, server.path.find_last_not_of('/') + 1);
    if (!identity.token.empty() && server.scheme == "https") {
      request.headers.emplace_back("Authorization", "Bearer " + identity.token);
    }
    return request;
  }

  Result<> relink() {
    const Config& config = credentials_.config();
    const Identity& identity = credentials_.identity();
    const std::array<std::string_view, 3> pems{identity.authority_pem, identity.certificate_pem,
                                               identity.key_pem};
    if (link_ && std::ranges::equal(pems, last_tried_)) return {};
    // A plugin's bad certificate fails every request; a bad file is reported once.
    if (!config.exec) std::ranges::copy(pems, last_tried_.begin());
    net::Origin origin{.address = config.server.address,
                       .server_name = config.tls_server_name,
                       .proxy = net::shared(config.proxy)};
    if (config.server.scheme == "https") {
      auto tls = net::TlsContext::client({identity.authority_pem, identity.certificate_pem,
                                          identity.key_pem, config.skip_verification});
      if (!tls) return wrap(tls.error(), "the Kubernetes certificates");
      origin.tls = std::move(*tls);
    }
    if (link_) {
      link_->retired = true;
      link_->retirement.notify_all();
    }
    std::ranges::copy(pems, last_tried_.begin());
    link_ = std::make_shared<Link>(std::move(origin));
    return {};
  }

  Credentials credentials_;
  std::array<std::string, 3> last_tried_;
  std::shared_ptr<Link> link_;
};

}  // namespace

Result<std::unique_ptr<Transport>> make_transport(Config config) {
  auto transport = std::make_unique<HttpTransport>(std::move(config));
  if (const auto started = transport->start(); !started) return Failure(started.error());
  return transport;
}

}  // namespace drover::kube
