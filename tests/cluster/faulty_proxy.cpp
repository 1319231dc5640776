#include "tests/cluster/faulty_proxy.h"

#include "tests/support/check.h"

namespace drover::cluster {
namespace {

using Kind = Fault::Kind;

constexpr std::string_view json_type = "Content-Type: application/json\r\n";

net::Origin origin_of(const kube::Config& config) {
  return {.address = config.server.address,
          .tls = must(net::TlsContext::client(
              {config.authority.content, config.certificate.content, config.key.content}))};
}

Task<> answer_with_status(net::Exchange& exchange, Fault fault) {
  net::Response response{
      fault.code, "application/json",
      fmt::format(R"({{"kind":"Status","code":{},"reason":"{}","message":"injected"}})", fault.code,
                  fault.reason)};
  if (fault.kind == Kind::error_event) {
    response.status = 200;
    response.body = fmt::format(R"({{"type":"ERROR","object":{}}})", response.body);
  }
  if (fault.retry_after)
    response.headers.emplace_back("Retry-After", std::to_string(*fault.retry_after));
  std::ignore = co_await exchange.respond(response);
}

}  // namespace

FaultyProxy::FaultyProxy(const kube::Config& upstream)
    : upstream_(origin_of(upstream)),
      server_([this](net::Exchange& exchange) { return handle(exchange); }) {
  net::Listener listener = must(net::Listener::open({"127.0.0.1", 0}));
  address_ = listener.address();
  server_.listen(std::move(listener));
}

kube::Config FaultyProxy::config() const {
  return {.server = {.scheme = "http", .address = address_}};
}

void FaultyProxy::misbehave(double share, std::uint64_t seed) {
  share_ = share;
  random_.seed(seed);
}

void FaultyProxy::cut() {
  ++cuts_;
  cut_.notify_all();
}

void FaultyProxy::set_down(bool down) {
  down_ = down;
  if (down) cut();
}

std::size_t FaultyProxy::count(std::string_view part) const {
  return std::ranges::count_if(requests_,
                               [&](const std::string& each) { return each.contains(part); });
}

std::optional<Fault> FaultyProxy::fault_for(std::string_view request) {
  if (down_) return Fault{Kind::reset};
  const auto found =
      std::ranges::find_if(faults_, [&](const Fault& each) { return request.contains(each.on); });
  if (found != faults_.end()) {
    Fault fault = std::move(*found);
    faults_.erase(found);
    return fault;
  }
  if (!std::bernoulli_distribution(share_)(random_)) return std::nullopt;
  const std::array<Fault, 5> choices{{{Kind::reset},
                                      {Kind::lose_reply},
                                      {Kind::cut_reply},
                                      {Kind::refuse, "", 429, "TooManyRequests", 0},
                                      {Kind::refuse, "", 500, "InternalError"}}};
  return choices.at(random_() % choices.size());
}

Task<> FaultyProxy::wait_for_cut(std::size_t cuts_so_far) {
  while (cuts_ == cuts_so_far) co_await cut_.wait();
}

Task<> FaultyProxy::handle(net::Exchange& exchange) {
  net::Body body;
  if (!co_await exchange.read_body(body, 16U << 20U)) co_return;
  requests_.push_back(fmt::format("{} {}", exchange.request().method, exchange.request().target));
  const std::optional<Fault> fault = fault_for(requests_.back());
  if (!fault || fault->kind == Kind::lose_reply || fault->kind == Kind::cut_reply) {
    co_await race(wait_for_cut(cuts_), forward(exchange, std::string(body.text()), fault));
  } else if (fault->kind == Kind::refuse || fault->kind == Kind::error_event) {
    co_await answer_with_status(exchange, *fault);
  } else if (fault->kind != Kind::reset) {
    if (fault->kind == Kind::silent_body) {
      exchange.begin(200, json_type);
      std::ignore = co_await exchange.write("");
    }
    co_await wait_for_cut(cuts_);
  }
  if (!exchange.finished() && !(fault && fault->kind == Kind::cut_reply)) exchange.reset_on_close();
}

Task<> FaultyProxy::forward(net::Exchange& exchange, std::string body, std::optional<Fault> fault) {
  const net::Head& head = exchange.request();
  net::Request request{std::string(head.method), std::string(head.target), {}, std::move(body)};
  for (const char* name : {"Accept", "Content-Type"}) {
    if (!head.get(name).empty()) request.headers.emplace_back(name, head.get(name));
  }
  auto reply = co_await upstream_.open(request, 1min);
  if (!reply || (fault && fault->kind == Kind::lose_reply)) co_return;
  std::string lines(json_type);
  if (const auto wait = reply->head().get("Retry-After"); !wait.empty())
    net::append_header(lines, "Retry-After", wait);
  exchange.begin(reply->head().status, lines);
  if (!co_await exchange.write("")) co_return;
  while (!reply->done()) {
    const auto piece = co_await reply->read_piece(never);
    if (!piece) co_return;
    const auto sent = co_await exchange.write(fault ? piece->substr(0, piece->size() / 2) : *piece);
    if (!sent || fault) co_return;
  }
  std::ignore = co_await exchange.finish();
}

}  // namespace drover::cluster
