#include "artifacts/web.h"

#include <algorithm>

#include "base/text.h"
#include "kube/json_text.h"
#include "net/proxy.h"

namespace drover::artifacts {
namespace {

constexpr int max_redirects = 10;
constexpr std::size_t max_page_size = 16U << 20U;
// Parsed, a value takes up to forty times the bytes of its text.
constexpr std::ptrdiff_t max_page_values = 400'000;
constexpr std::size_t max_refusal_size = 64U << 10U;

bool is_redirect(const net::Head& head) {
  const int status = head.status;
  return ((status >= 301 && status <= 303) || status == 307 || status == 308) &&
         !head.get("location").empty();
}

// Servers write spaces and the like into Location, and browsers forgive them.
std::string escape_loose_characters(std::string_view reference) {
  std::string escaped;
  for (const char c : reference) {
    const bool loose = c <= ' ' || c > '~' || std::string_view("\"<>\\^`{|}").contains(c);
    escaped += loose ? net::percent_encode({&c, 1}) : std::string(1, c);
  }
  return escaped;
}

std::string merge_paths(std::string_view base, std::string_view reference) {
  if (reference.starts_with('/')) return std::string(reference);
  if (reference.starts_with('?')) return fmt::format("{}{}", base, reference);
  base = base.substr(0, base.rfind('/'));
  while (reference.starts_with("./") || reference.starts_with("../")) {
    if (reference.starts_with("..")) base = base.substr(0, base.rfind('/'));
    reference.remove_prefix(reference.find('/') + 1);
  }
  return fmt::format("{}/{}", base, reference);
}

net::Request request_for(const net::Url& url, net::Headers headers) {
  headers.emplace_back("User-Agent", "drover");
  headers.emplace_back("Accept-Encoding", "identity");
  return {.target = fmt::format("{}{}{}", url.path.empty() ? "/" : url.path,
                                url.query.empty() ? "" : "?", url.query),
          .headers = std::move(headers)};
}

// Behind a proxy, names are the proxy's to look up.
Task<Outcome<>> refuse_metadata_service(const net::Origin& origin, Duration timeout) {
  if (origin.proxy && !net::SocketAddress::from_numeric(origin.address)) co_return Outcome<>();
  const auto addresses = co_await with_timeout(timeout, net::resolve(origin.address));
  if (!addresses) co_return transient("{}", addresses.error().message);
  for (const net::SocketAddress& address : *addresses) {
    if (is_metadata_address(address.host_port().host)) {
      co_return invalid("{} is a link-local or cloud metadata address", origin.address.host);
    }
  }
  co_return Outcome<>();
}

}  // namespace

std::string url_without_query(const net::Url& url) {
  return fmt::format("{}://{}{}", url.scheme, authority_of(url), url.path);
}

std::string authority_of(const net::Url& url) {
  std::string text = url.address.text();
  if (url.address.port == (url.scheme == "https" ? 443 : 80)) text.erase(text.rfind(':'));
  return text;
}

bool same_origin(const net::Url& a, const net::Url& b) {
  return a.scheme == b.scheme && a.address.port == b.address.port &&
         equals_ignoring_case(a.address.host, b.address.host);
}

std::string_view next_link(std::string_view links) {
  while (const auto link = cut(links, ">")) {
    const std::size_t next = std::min(link->second.find('<'), link->second.size());
    const std::string_view parameters = link->second.substr(0, next);
    if (parameters.contains("rel=\"next\"") || parameters.contains("rel=next")) {
      return link->first.substr(link->first.find('<') + 1);
    }
    links = link->second.substr(next);
  }
  return {};
}

Outcome<net::Url> follow_reference(const net::Url& base, std::string_view reference) {
  std::string text = escape_loose_characters(reference.substr(0, reference.find('#')));
  if (text.starts_with("//")) {
    text = fmt::format("{}:{}", base.scheme, text);
  } else if (text.find(':') >= text.find_first_of("/?")) {
    text = fmt::format("{}://{}{}", base.scheme, authority_of(base), merge_paths(base.path, text));
  }
  auto url = net::Url::parse(text);
  if (!url || (url->scheme != "http" && url->scheme != "https")) {
    return invalid("{} redirects to what is not an http(s) URL", authority_of(base));
  }
  if (base.scheme == "https" && url->scheme == "http") {
    return invalid("{} redirects from https to http, which is refused", authority_of(base));
  }
  return std::move(*url);
}

bool is_metadata_address(std::string_view ip) {
  if (ip.starts_with("::ffff:")) ip.remove_prefix(7);
  return ip.starts_with("169.254.") || ip.starts_with("fe80:") || ip.starts_with("fd00:ec2::") ||
         ip == "fd20:ce::254" || ip == "100.100.100.200" || ip == "100.96.0.96";
}

Task<bool> Retries::pause_after(const Problem& failure) {
  if (failure.kind != Problem::Kind::transient) co_return false;
  if (++in_a_row_ >= allowed_ || ++in_all_ >= max_attempts) co_return false;
  Random random = fresh_random();
  const Duration pause = std::max(jittered(pauses_.next(), 0.2, random), failure.retry_after);
  co_await sleep_for(std::min(pause, longest_pause));
  co_return true;
}

void Retries::note_progress() {
  in_a_row_ = 0;
  pauses_.reset();
}

Task<Outcome<net::HttpClient*>> Web::client_for(const net::Url& url) {
  const std::string key = fmt::format("{}://{}", url.scheme, url.address.text());
  if (const auto known = clients_.find(key); known != clients_.end()) co_return &known->second;

  auto proxy = net::proxy_from_environment(url, job_->environment);
  if (!proxy) co_return transient("{}", proxy.error().message);
  net::Origin origin{.address = url.address, .proxy = net::shared(*proxy)};
  const auto allowed = co_await refuse_metadata_service(origin, job_->patience.stall);
  if (!allowed) co_return Setback(allowed.error());
  if (url.scheme == "https") {
    if (!tls_) {
      // Parsing the system's certificates takes tens of milliseconds.
      auto made = co_await in_thread([] { return net::TlsContext::client({}); });
      if (!made) co_return transient("{}", made.error().message);
      tls_ = std::move(*made);
    }
    origin.tls = tls_;
  }
  co_return &clients_.try_emplace(key, std::move(origin)).first->second;
}

Task<Outcome<Web::Opened>> Web::open(net::Url url, net::Headers headers) {
  const net::Url first = url;
  if (auto ready = co_await store_->prepare(); !ready) co_return Setback(ready.error());
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    const auto client = co_await client_for(url);
    if (!client) co_return Setback(client.error());
    const bool at_home = same_origin(url, first);
    net::Headers sent = headers;
    sent.emplace_back("Host", authority_of(url));
    if (at_home) store_->authorize(url, sent);
    const net::Request request = request_for(url, std::move(sent));
    auto reply = co_await (*client)->open(request, job_->patience.stall);
    if (!reply) co_return transient("{}: {}", authority_of(url), reply.error().message);

    const net::Head& head = reply->head();
    if (!at_home && head.status >= 400 && head.status != 416) {
      Problem foreign = status_problem(head);
      foreign.status = 0;
      co_return within(fmt::format("redirected, without credentials, to {}", authority_of(url)),
                       std::move(foreign));
    }
    if (!is_redirect(head) || !store_->follows(head)) {
      co_return Opened{std::move(*reply), std::move(url)};
    }
    auto next = follow_reference(url, head.get("location"));
    if (!next) co_return Setback(next.error());
    url = std::move(*next);
  }
  co_return invalid("there are more than {} redirects", max_redirects);
}

Task<Problem> Web::refusal(net::Reply& reply) const {
  const auto body = co_await reply.read_all(max_refusal_size, now() + job_->patience.stall);
  co_return store_->refusal(reply.head(), body.value_or(""));
}

Task<Outcome<Web::Page>> Web::page_once(const net::Url& url) {
  auto opened = co_await open(url, {});
  if (!opened) co_return Setback(opened.error());
  auto body = co_await opened->reply.read_all(max_page_size, now() + job_->patience.stall);
  if (!body) co_return transient("{}: {}", authority_of(url), body.error().message);
  const net::Head& head = opened->reply.head();
  if (status_problem(head).kind == Problem::Kind::transient) {
    co_return Setback(store_->refusal(head, *body));
  }
  co_return Page{head.copy(), std::move(*body), std::move(opened->url)};
}

Outcome<boost::json::value> Web::json_of(const Outcome<Page>& page) const {
  if (!page) return Setback(page.error());
  if (page->head.status != 200) return Setback(store_->refusal(page->head, page->body));
  const auto begins_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::ranges::count_if(page->body, begins_value) > max_page_values) {
    return invalid("a page from the hub has more than {} values", max_page_values);
  }
  auto value = kube::parse_json(page->body);
  if (!value) return transient("{} does not answer in JSON", authority_of(page->url));
  return std::move(*value);
}

Task<Outcome<Web::Page>> Web::page(net::Url url) {
  for (Retries retries(job_->patience);;) {
    auto page = co_await page_once(url);
    if (page) co_return page;
    if (!co_await retries.pause_after(page.error())) co_return page;
  }
}

}  // namespace drover::artifacts
