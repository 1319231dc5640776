#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agents/driver/secrets.h"
#include "api/eval_report.h"
#include "base/async.h"

namespace drover::driver {

// The one writer of the pod's log, so that no line lands inside another.
class Reporter {
 public:
  explicit Reporter(const Censor& censor) : censor_(&censor) {}

  void started();
  // Shown at most once a second, except that a bar's last state is never lost.
  void progress(api::EvalBar bar);
  // Left out if it is what was last reported.
  void notice(std::string_view reason, std::string_view text);
  void warning(std::string_view reason, std::string_view text);
  void results(std::string json);
  // Another program's line.
  static void pass_on(std::string_view line);

  void flush();
  Task<> flush_every_second();

 private:
  void emit(const api::EvalReport& report);

  const Censor* censor_;
  std::optional<api::EvalBar> waiting_;
  api::EvalReport last_{.kind = api::EvalReport::Kind::results};
};

}  // namespace drover::driver
