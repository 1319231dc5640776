#include "eval/jobs.h"

#include <set>

#include "base/async.h"
#include "base/backoff.h"
#include "eval/report.h"

namespace drover::eval {
namespace {

using api::LMEvalJob;

constexpr Duration first_contact_patience = 3s;  // A cluster that never answered is likely down.
constexpr Duration outage_patience = 10min;
constexpr Duration denial_patience = 5s;  // A server that has just started knows no roles yet.
constexpr Duration controller_patience = 10s;

bool is_passing(const kube::ApiError& error) {
  return error.code == 0 || error.code == 408 || error.code == 429 || error.code >= 500;
}

// Whether `whole` has all that `part` says. The server adds defaults and metadata.
bool includes_json(const boost::json::value& whole, const boost::json::value& part) {
  if (!whole.is_object() || !part.is_object()) return whole == part;
  return std::ranges::all_of(part.get_object(), [&](const auto& member) {
    const boost::json::value* found = whole.get_object().if_contains(member.key());
    return found != nullptr && includes_json(*found, member.value());
  });
}

}  // namespace

Task<Jobs::Reply> Jobs::insist(std::function<Task<Reply>()> call) {
  const Instant deadline = now() + (has_answered_ ? outage_patience : first_contact_patience);
  std::optional<Instant> last_away;
  for (Backoff pause(100ms, 2s);; co_await sleep_for(pause.next())) {
    Reply reply = co_await call();
    has_answered_ |= reply.has_value();
    if (reply || now() >= deadline) co_return reply;
    const kube::ApiError& error = reply.error();
    if (is_passing(error)) {
      if (!last_away && has_answered_)
        console_->say(fmt::format("The cluster does not answer ({}); trying again", error.message));
      last_away = now();
    } else if (!last_away || error.already_exists() || now() > *last_away + denial_patience) {
      co_return reply;
    }
  }
}

// A write whose reply was lost may have landed, and then exists when it is tried again.
Task<Jobs::Reply> Jobs::create(kube::Resource resource, boost::json::object object) {
  int attempts = 0;
  Reply made = co_await insist([&] {
    ++attempts;
    return client_->create(resource, object);
  });
  if (made || !made.error().already_exists() || attempts == 1) co_return made;
  const kube::Key key{ns_, std::string(kube::string_at(object["metadata"], "/name"))};
  Reply stored = co_await insist([&] { return client_->get(resource, key); });
  co_return stored&& includes_json(*stored, object) ? stored : made;
}

Task<Failure> Jobs::explain(kube::ApiError error, std::string doing) {
  if (error.code == 0) co_return wrap(error, "cannot reach the cluster");
  if (error.not_found()) {
    const auto installed = co_await client_->serves(LMEvalJob::resource);
    if (!installed.value_or(true)) {
      co_return fail(
          "the cluster has no LMEvalJobs: run `drover crds --install`, or restart a "
          "one-machine cluster with `drover down` and `drover up`");
    }
  }
  co_return wrap(error, doing);
}

// The ConfigMaps come first, since the controller checks for them at once.
Task<Result<LMEvalJob>> Jobs::create_all(const Manifests* manifests, std::vector<kube::Ref>* maps) {
  for (const api::ConfigMap& each : manifests->config_maps) {
    const Reply made = co_await create(api::ConfigMap::resource, manifest_of(each));
    if (!made) co_return co_await explain(made.error(), "cannot store the data");
    maps->push_back(kube::ref(each));
  }
  const Reply made = co_await create(LMEvalJob::resource, manifest_of(manifests->job));
  if (made) co_return kube::decode<LMEvalJob>(*made);
  if (made.error().already_exists())
    co_return fail("there is a job {} already: give another --name", manifests->job.metadata.name);
  co_return co_await explain(made.error(), "cannot create the job");
}

Task<Result<LMEvalJob>> Jobs::submit(Manifests manifests) {
  std::vector<kube::Ref> maps;
  auto job = co_await create_all(&manifests, &maps);
  if (!job) {
    for (const kube::Ref& each : maps) std::ignore = co_await client_->remove(each);
    co_return job;
  }
  kube::ObjectMeta owned;
  owned.owner_references.push_back({.api_version = LMEvalJob::resource.api_version(),
                                    .kind = std::string(LMEvalJob::resource.kind),
                                    .name = job->metadata.name,
                                    .uid = job->metadata.uid});
  kube::Patch adoption;
  adoption.body.emplace_object()["metadata"] = kube::encode(owned);
  for (const kube::Ref& each : maps) {
    const Reply adopted = co_await insist([&] { return client_->patch(each, adoption); });
    if (!adopted) {
      console_->say(fmt::format("Warning: the ConfigMap {} will outlast the job: {}", each.key.name,
                                adopted.error().message));
    }
  }
  co_return job;
}

Task<Result<LMEvalJob>> Jobs::get(std::string name) {
  const kube::Key key{ns_, std::move(name)};
  const Reply stored = co_await insist([&] { return client_->get(LMEvalJob::resource, key); });
  if (stored) co_return kube::decode<LMEvalJob>(*stored);
  if (stored.error().not_found())
    co_return fail(Cause::not_found, "there is no job {} in the namespace {}", key.name, ns_);
  co_return co_await explain(stored.error(), "cannot read the job " + key.name);
}

Task<Result<std::vector<LMEvalJob>>> Jobs::list() {
  const kube::Scope home{.ns = ns_};
  auto jobs = co_await client_->list<LMEvalJob>(home);
  if (!jobs) co_return co_await explain(jobs.error(), "cannot list the jobs");
  std::ranges::stable_sort(*jobs, {},
                           [](const LMEvalJob& job) { return job.metadata.creation_timestamp; });
  co_return std::move(*jobs);
}

// Reading it again and again takes no right but `get`, and has no watch to lose.
Task<Result<LMEvalJob>> Jobs::follow(LMEvalJob job) {
  const Instant began = now();
  std::set<std::string> warned;
  for (Backoff pause(50ms, 500ms);;) {
    for (const std::string& each : warnings_of(job)) {
      if (warned.insert(each).second) console_->say("Warning: " + each);
    }
    if (has_ended(job)) break;
    if (!job.status.state.empty()) {
      const Activity activity = activity_of(job, console_->is_terminal());
      console_->show(activity.line, activity.stage);
    } else if (now() > began + controller_patience) {
      console_->show("No controller has taken it up. Does `drover run` have `evaluation`?", "none");
    }
    co_await sleep_for(pause.next());
    auto seen = co_await get(job.metadata.name);
    if (!seen && seen.error().cause != Cause::not_found) co_return seen;
    if (!seen || seen->metadata.uid != job.metadata.uid)
      co_return fail(Cause::not_found, "the job {} was deleted", job.metadata.name);
    job = std::move(*seen);
  }
  console_->clear();
  co_return job;
}

Task<Result<>> Jobs::cancel(LMEvalJob job) {
  kube::ObjectMeta marked;
  marked.annotations.emplace(api::eval_marks::cancel, "true");
  kube::Patch request;
  request.body.emplace_object()["metadata"] = kube::encode(marked);
  const Reply patched = co_await insist([&] { return client_->patch(kube::ref(job), request); });
  if (patched) co_return {};
  co_return co_await explain(patched.error(), "cannot cancel the job " + job.metadata.name);
}

}  // namespace drover::eval
