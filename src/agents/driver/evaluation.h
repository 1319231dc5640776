#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "agents/driver/cache.h"
#include "agents/driver/harness.h"
#include "agents/driver/oci_push.h"
#include "agents/driver/options.h"

namespace drover::driver {

// One pod's work, from its inputs to its results.
class Evaluation {
 public:
  Evaluation(Options options, Censor& censor, Reporter& reporter);
  Evaluation(const Evaluation&) = delete;
  Evaluation& operator=(const Evaluation&) = delete;
  ~Evaluation();

  // Gives the scores in short.
  Task<Result<std::string>> run();

 private:
  Result<> make_run_folder();
  Task<Result<>> check_registry();
  Result<> settle_command();
  Task<Result<>> reach_model();
  Task<> take_cache();
  void confine();
  // Again if what stopped it can be mended, such as a broken cache or the lack of a tokenizer.
  Task<Result<>> run_to_end();
  void give_up_cache();
  Failure harness_failure(const HarnessEnd& end) const;
  Task<Result<std::string>> deliver(const FileSet& earlier);

  Options options_;
  Censor* censor_;
  Reporter* reporter_;
  Environment environment_ = current_environment();
  HarnessRun harness_;
  std::filesystem::path scratch_;
  std::optional<OciPush> push_;
  std::unique_ptr<Relay> relay_;
  std::optional<AnswerCache> cache_;
  bool cache_was_cleared_ = false;
};

}  // namespace drover::driver
