#include "replay/report.h"

#include "replay/plot.h"
#include "tests/support/check.h"

namespace drover::replay {
namespace {

using testing::HasSubstr;
using testing::Not;

// Request n comes at n seconds, and has its first token n + 1 milliseconds later.
struct Played {
  explicit Played(int count) {
    for (int n = 0; n < count; ++n) {
      trace.requests.push_back({n * 1s, 512, 1, {7}, static_cast<std::size_t>(n) + 1});
      outcomes.push_back({.first_token = (n + 1) * 1ms, .ended = 1s, .usage = Usage{512, 1}});
    }
  }
  Summary summary() const { return summarize(trace, outcomes, 1min, std::nullopt); }

  Trace trace;
  std::vector<Outcome> outcomes;
};

TEST(Summary, PercentilesAreValuesThatOccurred) {
  const Percentiles ttft = must(Played(100).summary().ttft);
  EXPECT_EQ(std::tuple(ttft.p50, ttft.p90, ttft.p99, ttft.max), std::tuple(0.05, 0.09, 0.099, 0.1));
  EXPECT_EQ(must(Played(1).summary().ttft).p50, 0.001);
}

TEST(Summary, FailuresAreCountedByKindAndHaveNoTime) {
  Played played(4);
  played.outcomes[2].problem = {"cut off", "first"};
  played.outcomes[3].problem = {"cut off", "second"};
  EXPECT_EQ(must(played.summary().ttft).max, 0.002);
  EXPECT_THAT(text_report(played.summary()),
              HasSubstr("2 failed: cut off. The first, from line 3: first"));
  EXPECT_THAT(terminal_plot(played.trace, played.outcomes), HasSubstr("─x\n"));
}

TEST(Summary, AMissingCountOfHitsIsZeroOnlyIfOthersHaveOne) {
  Played played(2);
  EXPECT_THAT(text_report(played.summary()), HasSubstr("not reported by the server"));
  played.outcomes[1].usage = {512, 1, 256};
  EXPECT_EQ(played.summary().hit_ratio(), 0.25);
  EXPECT_EQ(played.summary().pooled_hit_ratio, 0.5);
}

TEST(Summary, TellsItsOwnLagFromWaitingForRoom) {
  Played played(10);
  played.outcomes[9].sent = 50ms;
  EXPECT_THAT(text_report(played.summary()), HasSubstr("The replayer lagged"));
  played.outcomes[9].was_held = true;
  EXPECT_THAT(text_report(played.summary()), Not(HasSubstr("lagged")));
  EXPECT_THAT(text_report(played.summary()), HasSubstr("1 waited for room"));
}

TEST(Plots, HoldOnlyFiniteNumbersForAnyCount) {
  for (const int count : {0, 1, 2, 500}) {
    const Played played(count);
    const std::string both =
        svg_plot(played.trace, played.outcomes) + terminal_plot(played.trace, played.outcomes);
    EXPECT_THAT(both, Not(testing::ContainsRegex("nan|inf"))) << count;
  }
}

TEST(ProgressBar, ShowsWhatHasEndedAndFitsTheTerminal) {
  const Progress progress{.total = 10, .sent = 6, .ended = 4, .failed = 1, .until_last_send = 65s};
  EXPECT_EQ(progress_bar(progress, 45), "████▒▒···· 4/10, 2 open, 1 failed, 1:05 left");
  EXPECT_EQ(progress_bar(progress, 6), " 4/10");
}

}  // namespace
}  // namespace drover::replay
