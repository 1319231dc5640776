#include "discovery/tokenizer.h"

#include <atomic>

#include <boost/json/serialize.hpp>

#include "base/log.h"
#include "discovery/tokenizer_json.h"
#include "routing/trace_context.h"

namespace drover::discovery {
namespace {

constexpr std::size_t largest_rendering = 8U << 20U;
constexpr Duration renderer_memory = 2min;  // How long one is shunned, or kept unused.

struct RenderBase {
  net::Origin origin;
  std::string path;
};

Result<RenderBase> parse_render_url(std::string_view text) {
  const auto url = net::Url::parse(text);
  if (!url) return wrap(url.error(), "the renderer's URL");
  if ((url->scheme != "http" && url->scheme != "https") || !url->user.empty() ||
      !url->query.empty()) {
    return fail("the renderer's URL must be http or https, with no user or query");
  }
  RenderBase base{{.address = url->address}, url->path};
  if (base.path.ends_with('/')) base.path.pop_back();
  if (base.path.ends_with("/v1")) base.path.resize(base.path.size() - 3);
  if (url->scheme == "http") return base;
  auto tls = net::TlsContext::client({});
  if (!tls) return Failure(tls.error());
  base.origin.tls = std::move(*tls);
  return base;
}

bool is_adapter(const Tokenizer::Subject& subject) {
  const engine::Model& listed = subject.route.model;
  return listed.id == subject.model && !listed.parent.empty() && listed.parent != listed.id;
}

std::string_view loaded_name_of(const Tokenizer::Subject& subject) {
  return subject.route.loaded_name({.model = subject.model});
}

// The renderer works, and refuses this request as the engine will.
bool is_clients_fault(int status, bool sent_clients_key) {
  return status == 400 || status == 413 || status == 422 || (status == 401 && sent_clients_key);
}

// Once in ten minutes, for all workers together.
bool may_warn_of_renderer() {
  static std::atomic<Instant> next;
  Instant due = next.load();
  return now() >= due && next.compare_exchange_strong(due, now() + 10min);
}

}  // namespace

Result<> Tokenizer::check(const KvOptions& options) {
  if (options.render_url.empty()) return {};
  return parse_render_url(options.render_url).transform([](const RenderBase&) {});
}

Tokenizer::Tokenizer(KvOptions options, routing::Balancer& balancer)
    : options_(std::move(options)), balancer_(&balancer) {
  if (options_.render_url.empty()) return;
  auto base = parse_render_url(options_.render_url);
  ensure(base.has_value(), "the renderer's URL has been checked");
  fixed_ = std::make_shared<Renderer>(std::move(base->origin));
  path_prefix_ = std::move(base->path);
}

Task<std::optional<routing::TokenPrompt>> Tokenizer::tokenize(const Subject& subject) {
  const bool is_chat = subject.api.path == "/v1/chat/completions";
  if ((!is_chat && subject.api.path != "/v1/completions") || subject.body.size() > largest_body) {
    co_return std::nullopt;
  }
  auto given = read_given_tokens(subject.body);
  if (!given) co_return std::nullopt;
  TokenIds ids = is_chat ? TokenIds() : std::move(given->ids);
  if (ids.empty()) {
    if (auto job = job_for(subject)) ids = co_await render(std::move(*job));
  }
  if (ids.empty()) co_return std::nullopt;
  co_return routing::TokenPrompt(ids, is_adapter(subject) ? loaded_name_of(subject) : "",
                                 given->cache_salt);
}

// Nothing during an outage, though the request may then serve as a trial that it does not wait for.
std::optional<Tokenizer::Job> Tokenizer::job_for(const Subject& subject) {
  forget_unused();
  const auto outage = outages_.find(subject.route.full_name);
  if (outage != outages_.end() && now() < outage->second.next_trial) return std::nullopt;
  Job job{.route = subject.route.full_name, .renderer = renderer_for(subject)};
  if (!job.renderer) return std::nullopt;

  // A renderer of its own has loaded no adapter, and needs none.
  std::string_view model = options_.render_model;
  if (model.empty())
    model = fixed_ && is_adapter(subject) ? subject.route.model.parent : loaded_name_of(subject);
  job.request = {.method = "POST",
                 .target = fmt::format("{}{}/render", path_prefix_, subject.api.path),
                 .body = fmt::format("{}{}{}", subject.body.substr(0, subject.request.model_begin),
                                     boost::json::serialize(model),
                                     subject.body.substr(subject.request.model_end))};
  job.request.headers.emplace_back("Content-Type", "application/json");
  routing::copy_trace_context(subject.headers, job.request.headers);
  if (!fixed_ && !subject.authorization.empty()) {
    job.request.headers.emplace_back("Authorization", std::string(subject.authorization));
  }
  if (outage == outages_.end()) return job;
  outage->second.next_trial = now() + options_.render_timeout;
  job.is_trial = true;
  trials_.spawn(try_again(std::move(job)));
  return std::nullopt;
}

std::shared_ptr<Tokenizer::Renderer> Tokenizer::renderer_for(const Subject& subject) {
  if (fixed_) return fixed_;
  const routing::Route& route = subject.route;
  std::shared_ptr<Renderer> chosen;
  for (std::size_t tried = 0; tried < route.endpoints.size(); ++tried) {
    const routing::Endpoint& endpoint = *route.endpoints[turn_++ % route.endpoints.size()];
    if (endpoint.ejected() || !balancer_->may_use(endpoint, loaded_name_of(subject))) continue;
    std::shared_ptr<Renderer>& renderer = by_address_[endpoint.address()];
    if (!renderer) renderer = std::make_shared<Renderer>(endpoint.origin());
    if (!chosen || renderer->shunned_until < chosen->shunned_until) chosen = renderer;
    if (chosen->shunned_until <= now()) break;
  }
  if (chosen) chosen->last_used = now();
  return chosen;
}

Task<TokenIds> Tokenizer::render(Job job) {
  const auto answer =
      co_await job.renderer->http.fetch(job.request, options_.render_timeout, largest_rendering);
  const int status = answer ? answer->head.status : 0;
  if (is_clients_fault(status, !fixed_)) co_return {};
  if (!answer && answer.error().cause == Cause::too_large) co_return {};  // Media come back too.
  auto ids = answer.and_then([&](const net::Fetched& fetched) -> Result<TokenIds> {
    if (status == 200) return read_rendered_tokens(fetched.body);
    return fail("{} {}{}", status, net::reason_phrase(status),
                status == 403 ? "; vLLM needs --enable-scale-out" : "");
  });
  if (!ids) {
    note_failure(job, ids.error());
    co_return {};
  }
  job.renderer->shunned_until = {};
  outages_.erase(job.route);
  co_return std::move(*ids);
}

Task<> Tokenizer::try_again(Job job) { co_await render(std::move(job)); }

void Tokenizer::note_failure(const Job& job, const Error& error) {
  job.renderer->shunned_until = now() + renderer_memory;
  const auto [entry, is_new] = outages_.try_emplace(job.route);
  // Requests that were under way when the outage began do not lengthen it.
  if (is_new || job.is_trial) entry->second.next_trial = now() + entry->second.pauses.next();
  if (!is_new || !may_warn_of_renderer()) return;
  log::warn("cannot render prompts, so text is matched approximately",
            {{"renderer", job.renderer->http.origin().address.text()},
             {"path", job.request.target},
             {"error", error.message}});
}

void Tokenizer::forget_unused() {
  if (now() < next_sweep_) return;
  next_sweep_ = now() + renderer_memory;
  const Instant long_ago = now() - renderer_memory;
  std::erase_if(by_address_, [&](const auto& one) { return one.second->last_used < long_ago; });
  std::erase_if(outages_, [&](const auto& one) { return one.second.next_trial < long_ago; });
}

}  // namespace drover::discovery
