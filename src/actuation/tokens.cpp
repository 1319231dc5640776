#include "actuation/tokens.h"

#include "actuation/pods/marks.h"
#include "api/secret.h"
#include "base/backoff.h"
#include "base/log.h"
#include "base/text.h"
#include "net/tokens.h"

namespace drover::actuation {

Tokens::Entry& Tokens::entry(const std::string& ns) {
  std::shared_ptr<Entry>& its = entries_[ns];
  if (!its) {
    its = std::make_shared<Entry>();
    its->reader.spawn(keep(ns, *its));
  }
  return *its;
}

void Tokens::doubt(const std::string& ns) {
  Entry& its = entry(ns);
  its.is_doubted = true;
  its.changed.notify_all();
}

Task<std::string> Tokens::get(std::string ns) {
  prepare(ns);
  const std::shared_ptr<Entry> its = entries_[ns];
  while (!its->was_read) co_await its->changed.wait();
  co_return its->token;
}

void Tokens::drop_if(const std::function<bool(const std::string& ns)>& is_unused) {
  std::erase_if(entries_, [&](const auto& each) { return is_unused(each.first); });
}

Task<> Tokens::keep(std::string ns, Entry& its) {
  Backoff retry(1s, 1min);
  while (true) {
    its.is_doubted = false;
    const auto token = co_await with_timeout(5s, read(ns, its.token));
    if (token) {
      its.token = *token;
      retry.reset();
    } else {
      log::warn("cannot read or make the token of requesters and launchers",
                {{"namespace", ns}, {"error", token.error().message}});
    }
    its.was_read = true;
    its.changed.notify_all();
    const Instant due = now() + (token ? 1min : retry.next());
    co_await sleep_for(1s);
    while (!its.is_doubted && now() < due) co_await wait_until(its.changed, due);
  }
}

Task<Result<std::string>> Tokens::read(std::string ns, std::string earlier) {
  const kube::Key key{ns, std::string(token_secret)};
  auto secret = co_await client_->get<api::Secret>(key);
  if (!secret && secret.error().not_found()) {
    // Pods that run already have the token of a Secret that was deleted.
    api::Secret made{.metadata = {.name = key.name, .ns = ns}};
    made.data[std::string(token_key)].content =
        earlier.empty() ? net::unguessable_token(24) : earlier;
    secret = co_await client_->create(made);
  }
  if (!secret) co_return Failure(secret.error());
  const auto found = secret->data.find(token_key);
  if (found == secret->data.end())
    co_return fail("the Secret {} has no key `{}`", key.text(), token_key);
  co_return std::string(trim(found->second.content));
}

}  // namespace drover::actuation
