#include "agents/driver/evaluation.h"

#include <csignal>
#include <cstdlib>

#include "agents/driver/confinement.h"
#include "agents/driver/device.h"
#include "agents/driver/permissions.h"
#include "agents/driver/prepare.h"
#include "agents/driver/results.h"
#include "base/files.h"

namespace drover::driver {
namespace {

constexpr std::size_t max_results_file_bytes = 256U << 20U;
constexpr std::size_t max_tail_bytes = 2000;
constexpr std::string_view scratch_prefix = ".scratch-";
constexpr std::string_view push_failed = "cannot push to the OCI registry";

// What this pod's lm_eval wrote, and the logs.
FileSet files_of_this_run(const std::filesystem::path& folder, const FileSet& earlier) {
  FileSet files = files_under(folder).value_or(FileSet());
  std::erase_if(files, [&](const std::filesystem::path& file) {
    std::error_code gone;
    return (earlier.contains(file) && file.extension() != ".log") ||
           file.lexically_relative(folder).string().starts_with(scratch_prefix) ||
           std::filesystem::is_symlink(file, gone);
  });
  return files;
}

// Leaves the file on the volume without secrets too.
Result<Results> take_results(const FileSet& files, const Censor& censor,
                             const HarnessCommand& asked) {
  std::filesystem::path newest;
  for (const std::filesystem::path& file : files) {
    if (file.filename().string().starts_with("results") && file.extension() == ".json") {
      newest = file;
    }
  }
  if (newest.empty()) {
    return fail("lm_eval ended without saving results; see whether the output volume is full");
  }
  auto results = read_file(newest, max_results_file_bytes).and_then(Results::parse);
  if (!results) return wrap(results.error(), newest.filename().string());
  results->clean(censor, asked);
  if (auto saved = save_file(newest, results->whole()); !saved) return Failure(saved.error());
  return results;
}

bool blames_cache(const Tail& errors) {
  return errors.mentions("sqlitedict.py") || errors.mentions("sqlite3.");
}

// With several requests at once, lm_eval 0.4.13 tries to cache a perplexity task's windows, which
// have no key.
bool trips_over_windows(const HarnessCommand& command, const Tail& errors) {
  return errors.mentions("in hash_args") &&
         command.model_arg("num_concurrent").value_or("1") != "1";
}

}  // namespace

Evaluation::Evaluation(Options options, Censor& censor, Reporter& reporter)
    : options_(std::move(options)),
      censor_(&censor),
      reporter_(&reporter),
      harness_{.command = HarnessCommand(options_.command)} {}

Evaluation::~Evaluation() {
  if (!scratch_.empty()) remove_folder(scratch_);
}

Task<Result<std::string>> Evaluation::run() {
  Result<> done = make_run_folder();
  if (done) done = co_await check_registry();
  if (done) done = co_await prepare_inputs(options_, environment_, scratch_, *reporter_);
  if (done) done = settle_command();
  if (done) done = co_await reach_model();
  if (!done) co_return Failure(done.error());
  confine();
  co_await take_cache();
  const FileSet earlier = files_under(harness_.folder).value_or(FileSet());
  done = co_await run_to_end();
  if (!done) co_return Failure(done.error());
  co_return co_await deliver(earlier);
}

Result<> Evaluation::make_run_folder() {
  if (!options_.run.empty() && !is_plain_name(options_.run)) {
    return fail("--run must be letters, digits and ._-");
  }
  if (!options_.cache_path.empty() && !is_plain_name(options_.cache_key)) {
    return fail("--cache-path needs a --cache-key of letters, digits and ._-");
  }
  if (options_.tasks_path.empty()) {
    options_.tasks_path = harness_.command.option("--include_path").value_or("");
  }
  std::error_code ignored;
  if (!options_.tasks_path.empty()) {
    options_.tasks_path = std::filesystem::absolute(options_.tasks_path, ignored);
  }
  harness_.folder = std::filesystem::absolute(options_.output_path, ignored);
  if (!options_.run.empty()) harness_.folder /= options_.run;
  Result<> made = make_folder(harness_.folder);
  std::string scratch = harness_.folder / fmt::format("{}XXXXXX", scratch_prefix);
  if (made && ::mkdtemp(scratch.data()) == nullptr) made = system_failure(harness_.folder.string());
  if (!made) return wrap(made.error(), "cannot write to the output volume");
  scratch_ = scratch;
  return {};
}

Task<Result<>> Evaluation::check_registry() {
  if (!options_.upload_results) co_return Result<>();
  auto push = OciPush::of(environment_);
  if (!push) co_return wrap(push.error(), push_failed);
  auto checked = co_await push_.emplace(std::move(*push)).check();
  if (!checked) co_return wrap(checked.error(), push_failed);
  co_return checked;
}

Result<> Evaluation::settle_command() {
  HarnessCommand& command = harness_.command;
  if (const auto program = find_program("lm_eval", variable(environment_, {"PATH"}))) {
    command.run_as(*program);
  }
  command.set_option("--output_path", harness_.folder.string());
  if (!options_.tasks_path.empty()) {
    command.set_option("--include_path", options_.tasks_path.string());
  }
  if (options_.detect_device && !command.option("--device") && !command.model_arg("device")) {
    command.set_option("--device", detect_device(environment_));
  }
  harness_.environment = harness_environment(environment_, options_);
  if (options_.allow_code) return {};
  return forbid_code(command, options_.tasks_path).and_then([this] {
    return sandbox_templates(scratch_ / "python", harness_.environment);
  });
}

Task<Result<>> Evaluation::reach_model() {
  if (!speaks_openai(harness_.command)) co_return Result<>();
  auto relay = ModelServer::of(harness_.command, environment_, options_.patience, *reporter_)
                   .and_then(Relay::open);
  if (!relay) co_return Failure(relay.error());
  relay_ = std::move(*relay);
  harness_.relay = relay_.get();
  relay_->redirect(harness_.command);
  censor_->replace(relay_->url(), relay_->server().url());
  reporter_->notice("ReachingModel", "waiting for the model's first answer");
  co_return co_await relay_->server().greet();
}

void Evaluation::confine() {
  if (options_.allow_online) return;
  const std::string kind = harness_.command.option("--model").value_or("");
  harness_.confined = kind != "watsonx_llm" && kind != "textsynth";
  const std::string gap =
      harness_.confined
          ? Confinement::gap()
          : fmt::format("lm_eval is only asked to stay offline: {} connects by itself", kind);
  if (!gap.empty()) reporter_->warning("OfflineNotEnforced", gap);
}

Task<> Evaluation::take_cache() {
  if (options_.cache_path.empty()) co_return;
  std::error_code ignored;
  auto cache = co_await AnswerCache::take(
      std::filesystem::absolute(options_.cache_path / options_.cache_key, ignored),
      options_.cache_wait, *reporter_);
  if (cache) {
    cache_.emplace(std::move(*cache));
  } else {
    reporter_->warning("CannotResume", fmt::format("this run keeps no cache of answers: {}",
                                                   cache.error().message));
  }
}

void Evaluation::give_up_cache() {
  if (!cache_) return;
  cache_->clear();
  if (std::exchange(cache_was_cleared_, true)) {
    cache_.reset();
    reporter_->warning("CannotResume", "this run keeps no cache of answers: SQLite fails there");
  } else {
    reporter_->warning("CacheDiscarded", "the cached answers were unreadable, and are asked again");
  }
}

Task<Result<>> Evaluation::run_to_end() {
  for (bool lent_tokenizer = false;;) {
    reporter_->notice("Starting", "starting lm_eval");
    HarnessRun run = harness_;
    if (cache_) run.command.set_option("--use_cache", cache_->prefix());
    const auto end = co_await run_harness(std::move(run), *censor_, *reporter_);
    if (!end) co_return Failure(end.error());
    if (const auto failure = relay_ ? relay_->failure() : std::nullopt) co_return Failure(*failure);
    if (end->status.code == 0) co_return Result<>();
    if (cache_ && blames_cache(end->errors)) {
      give_up_cache();
    } else if (relay_ && !lent_tokenizer && end->errors.mentions("Tokenizer is required")) {
      // Only lm_eval knows what kinds its tasks are, and with a tokenizer it would also cut and
      // tokenize the prompts of those that generate text.
      lent_tokenizer = true;
      if (auto lent = co_await relay_->lend_tokenizer(harness_.command); !lent) co_return lent;
    } else if (trips_over_windows(harness_.command, end->errors)) {
      harness_.command.set_model_arg("num_concurrent", "1");
    } else {
      co_return harness_failure(*end);
    }
  }
}

Failure Evaluation::harness_failure(const HarnessEnd& end) const {
  const Tail& errors = end.errors;
  std::string cause = fmt::format("lm_eval failed with code {}", end.status.code);
  if (end.status.signal != 0) {
    cause = fmt::format("lm_eval was ended by signal {}{}", end.status.signal,
                        end.status.signal == SIGKILL ? ", perhaps for lack of memory" : "");
  } else if (const std::string error = errors.last_error(); !error.empty()) {
    cause += ": " + error;
  }
  if (relay_ && !relay_->last_refusal().empty()) {
    cause += fmt::format("\nThe model's server answered {}.", relay_->last_refusal());
  }
  if (!options_.allow_code &&
      (errors.mentions("marked as unsafe") || errors.mentions("jinja2.exceptions.SecurityError"))) {
    cause += "\nThe task needs allowCodeExecution.";
  }
  if (!options_.allow_online && (errors.mentions("Offline") || errors.mentions("offline mode"))) {
    cause += "\nDownloading needs allowOnline.";
  }
  const std::string tail = errors.text(max_tail_bytes);
  return fail("{}{}{}", cause, tail.empty() ? "" : "\nIts last lines:\n", tail);
}

Task<Result<std::string>> Evaluation::deliver(const FileSet& earlier) {
  const FileSet files = files_of_this_run(harness_.folder, earlier);
  const auto results = take_results(files, *censor_, HarnessCommand(options_.command));
  if (!results) co_return Failure(results.error());
  if (push_) {
    const auto pushed = co_await push_->push(harness_.folder, files);
    if (!pushed) co_return wrap(pushed.error(), fmt::format("the tasks ran, but {}", push_failed));
    reporter_->notice("Pushed", fmt::format("pushed the results to {}", *pushed));
  }
  if (auto capped = results->capped(api::max_eval_results_bytes)) {
    reporter_->results(std::move(*capped));
  } else {
    reporter_->warning("ResultsTooLarge",
                       fmt::format("the scores take more than {} KiB, and are only on the volume",
                                   api::max_eval_results_bytes >> 10U));
  }
  if (cache_) cache_->remove();
  co_return results->scores();
}

}  // namespace drover::driver
