#include "eval/eval.h"

#include <random>

#include <boost/json/serialize.hpp>

#include "base/async.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/yaml.h"
#include "eval/compare.h"
#include "eval/jobs.h"
#include "eval/report.h"

namespace drover::eval {
namespace {

constexpr Duration cancel_patience = 2min;

std::string random_token() {
  constexpr std::string_view letters = "bcdfghjkmnpqrstvwxz23456789";
  std::random_device source;
  std::string token;
  while (token.size() < 5) token += letters[source() % letters.size()];
  return token;
}

void print_json(const boost::json::value& value) {
  fmt::print("{}\n", printable_json(boost::json::serialize(value)));
}

void print_manifests(const Manifests& manifests, bool as_json) {
  boost::json::array items;
  for (const api::ConfigMap& each : manifests.config_maps) items.push_back(manifest_of(each));
  items.push_back(manifest_of(manifests.job));
  if (as_json) {
    const boost::json::object list{{"apiVersion", "v1"}, {"kind", "List"}, {"items", items}};
    fmt::print("{}\n", boost::json::serialize(list));
    return;
  }
  for (const boost::json::value& each : items)
    fmt::print("{}{}", &each == items.begin() ? "" : "---\n", yaml::format(each));
}

Result<> outcome_of(const api::LMEvalJob& job) {
  if (job.status.has_succeeded()) return {};
  if (job.status.reason == api::eval_reason::cancelled)
    return fail("the job {} was cancelled", job.metadata.name);
  return fail("the job {} failed: {}", job.metadata.name, trim(job.status.message));
}

// One run of the command.
class Session {
 public:
  Session(const Request& request, kube::Client& client)
      : request_(&request), jobs_(client, request.ns, console_) {}

  Task<Result<>> run(Manifests manifests) {
    StopSignals signals;
    std::optional<Result<>> outcome;
    co_await race(finish(std::move(manifests), &outcome), interruption(&signals));
    if (outcome) co_return *outcome;
    if (followed_.empty()) co_return fail("interrupted");
    co_return fail("interrupted, but {}", how_to_go_on());
  }

 private:
  Task<> finish(Manifests manifests, std::optional<Result<>>* outcome) {
    switch (request_->verb) {
      case Request::Verb::run:
        *outcome = co_await start(std::move(manifests));
        break;
      case Request::Verb::show:
        *outcome = co_await show(co_await jobs_.get(request_->jobs.at(0)));
        break;
      case Request::Verb::list:
        *outcome = co_await list();
        break;
      case Request::Verb::cancel:
        *outcome = co_await cancel();
        break;
      case Request::Verb::compare:
        *outcome = co_await compare_two();
        break;
    }
  }

  // To stop amid the writes would leave ConfigMaps that nothing owns, so that takes two signals.
  Task<> interruption(StopSignals* signals) {
    co_await signals->next();
    if (!is_submitting_) co_return;
    console_.say("Finishing the job's creation. Press Ctrl-C again to stop at once");
    co_await race(signals->next(), submission());
  }

  Task<> submission() { co_await submitted_.wait(); }

  std::string how_to_go_on() const {
    return fmt::format(
        "the job goes on.\nTo follow it:  drover eval show {0}{1}\nTo stop it:    drover eval "
        "cancel {0}{1}",
        followed_, request_->cluster_words);
  }

  Task<Result<api::LMEvalJob>> follow(Result<api::LMEvalJob> job) {
    if (!job) co_return job;
    followed_ = job->metadata.name;
    auto ended = co_await jobs_.follow(std::move(*job));
    if (!ended && ended.error().cause != Cause::not_found)
      co_return fail("{}\nAs far as is known, {}", ended.error().message, how_to_go_on());
    co_return ended;
  }

  Task<Result<>> start(Manifests manifests) {
    is_submitting_ = true;
    auto job = co_await jobs_.submit(std::move(manifests));
    is_submitting_ = false;
    submitted_.notify_all();
    if (!job) co_return Failure(job.error());
    console_.say(fmt::format("Created the LMEvalJob {} in {}", job->metadata.name, request_->ns));
    if (!request_->detach) co_return co_await show(std::move(job));
    if (request_->as_json) {
      print_json(job_report(*job));
    } else {
      fmt::print("{}\n", printable(job->metadata.name));
    }
    co_return {};
  }

  Task<Result<>> show(Result<api::LMEvalJob> job) {
    if (!request_->detach) job = co_await follow(std::move(job));
    if (!job) co_return Failure(job.error());
    const std::vector<api::Score> scores = api::read_scores(job->status.results);
    if (request_->as_json) {
      print_json(job_report(*job));
    } else if (!has_ended(*job)) {
      fmt::print("{}\n", printable(activity_of(*job, false).line));
    } else if (!scores.empty()) {
      fmt::print("{}", format_scores(scores));
    } else if (job->status.has_succeeded()) {
      console_.say("The job succeeded, but its status has no scores: " + job->status.message);
    }
    co_return has_ended(*job) ? outcome_of(*job) : Result<>();
  }

  Task<Result<>> list() {
    const auto all = co_await jobs_.list();
    if (!all) co_return Failure(all.error());
    if (request_->as_json) {
      boost::json::array reports;
      for (const api::LMEvalJob& each : *all) reports.push_back(job_report(each));
      print_json(reports);
    } else if (all->empty()) {
      console_.say("There are no jobs in the namespace " + request_->ns);
    } else {
      fmt::print("{}", format_jobs(*all, wall_now()));
    }
    co_return {};
  }

  Task<Result<>> cancel() {
    auto job = co_await jobs_.get(request_->jobs.at(0));
    if (!job) co_return Failure(job.error());
    if (!has_ended(*job)) {
      if (const auto asked = co_await jobs_.cancel(*job); !asked) co_return asked;
      job = co_await with_timeout(cancel_patience, jobs_.follow(std::move(*job)));
      if (!job) co_return wrap(job.error(), "the job is marked as cancelled, but has not ended");
    }
    if (request_->as_json) print_json(job_report(*job));
    const std::string& name = job->metadata.name;
    console_.say(job->status.reason == api::eval_reason::cancelled
                     ? fmt::format("The job {} is cancelled", name)
                     : fmt::format("The job {} had already ended: {}", name, job->status.reason));
    co_return {};
  }

  Task<Result<>> compare_two() {
    std::vector<api::LMEvalJob> both;
    for (const std::string& name : request_->jobs) {
      auto job = co_await jobs_.get(name);
      if (!job) co_return Failure(job.error());
      both.push_back(std::move(*job));
    }
    for (api::LMEvalJob& each : both) {
      auto ended = co_await follow(each);
      if (const auto fine = ended.and_then(outcome_of); !fine) co_return fine;
      each = std::move(*ended);
    }
    co_return print_comparison(both.at(0), both.at(1));
  }

  Result<> print_comparison(const api::LMEvalJob& first, const api::LMEvalJob& second) {
    const Comparison comparison = compare(first, second);
    for (const std::string& each : comparison.warnings) console_.say("Warning: " + each);
    if (comparison.differences.empty()) return fail("the two jobs have no score in common");
    if (request_->as_json) {
      boost::json::object report = comparison_report(comparison);
      report["a"] = job_report(first);
      report["b"] = job_report(second);
      print_json(report);
    } else {
      fmt::print("{}\n{}",
                 format_table({{"A", first.metadata.name, model_of(first)},
                               {"B", second.metadata.name, model_of(second)}}),
                 format_comparison(comparison));
    }
    return {};
  }

  const Request* request_;
  Console console_;
  Jobs jobs_;
  std::string followed_;
  bool is_submitting_ = false;
  Event submitted_;
};

Result<> prepare_and_run(const Request& request) {
  Result<Manifests> manifests;
  if (request.verb == Request::Verb::run) {
    manifests = read_datasets(request.wishes).and_then([&](const auto& datasets) {
      return manifests_for(request.wishes, datasets, request.ns, random_token());
    });
    if (!manifests) return Failure(manifests.error());
  }
  if (request.dry_run) {
    print_manifests(*manifests, request.as_json);
    return {};
  }
  if (!request.cluster) return fail("there is no cluster");
  const auto client = kube::Client::create(*request.cluster, {.field_manager = "drover-eval"});
  if (!client) return Failure(client.error());
  Session session(request, **client);
  return block_on(session.run(std::move(*manifests)));
}

}  // namespace

Result<> carry_out(Request request) {
  if (request.ns.empty()) request.ns = request.cluster ? request.cluster->ns : "default";
  return prepare_and_run(request).transform_error(
      [](const Error& error) { return Error{printable_lines(error.message), error.cause}; });
}

}  // namespace drover::eval
