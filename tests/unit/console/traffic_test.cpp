#include "console/traffic.h"

#include <boost/json.hpp>
#include <gtest/gtest.h>

#include "console/overview_cache.h"

namespace drover::console {
namespace {

using routing::Figures;
using routing::FiguresByModel;

Figures counted(std::string router, std::int64_t requests) {
  return {std::move(router), {{"m", {.requests = requests}}}};
}

TEST(Figures, SurviveTheirPage) {
  Figures figures{"r", {{"a::\"<b>", {3, 1, 900, 0}}, {"", {.requests = 1}}}};
  figures.models[""].add_first_tokens(0.6, 2);
  figures.models[""].add_first_tokens(1800, 1);
  EXPECT_EQ(figures.models[""].first_tokens[6], 2);
  EXPECT_EQ(figures.models[""].first_tokens.back(), 1);
  EXPECT_EQ(routing::parse_figures(routing::format_figures(figures)).value(), figures);
}

TEST(Figures, ThatAreDamagedAreRefused) {
  for (const char* models : {"[]", R"({"m":1})", R"({"m":[-1]})", R"({"m":[0.5]})",
                             R"({"m":["1"]})", R"({"m":[9223372036854775807]})", "{"}) {
    const auto page = fmt::format(R"({{"version":1,"router":"r","models":{}}})", models);
    EXPECT_FALSE(routing::parse_figures(page)) << models;
  }
  EXPECT_FALSE(routing::parse_figures(R"({"version":2,"router":"r","models":{}})"));
  EXPECT_FALSE(routing::parse_figures("[]"));
}

TEST(Ledger, CountsEachRequestOnce) {
  struct Case {
    std::string_view name;
    std::vector<Figures> readings;
    std::int64_t requests;
  };
  const std::vector<Case> cases{
      {"a first reading is history", {counted("a", 100)}, 0},
      {"routers add up", {counted("a", 5), counted("b", 0), counted("a", 7), counted("b", 3)}, 5},
      {"a new model counts from 0", {{"a"}, counted("a", 4)}, 4},
      {"a restart is another router", {counted("a", 50), counted("b", 1), counted("b", 2)}, 1},
      {"answers that cross",
       {counted("a", 0), counted("a", 9), counted("a", 8), counted("a", 9)},
       9},
  };
  for (const Case& c : cases) {
    Ledger ledger;
    for (const Figures& reading : c.readings) ledger.enter(reading, Instant());
    EXPECT_EQ(ledger.close(Instant())["m"].requests, c.requests) << c.name;
    EXPECT_TRUE(ledger.close(Instant()).empty()) << c.name;
  }
}

TEST(Ledger, ShowsNoBurstForARouterThatWasLongUnheard) {
  Ledger ledger;
  ledger.enter(counted("a", 0), Instant());
  ledger.close(Instant() + 1s);
  ledger.enter(counted("a", 1000), Instant() + 2s);
  EXPECT_TRUE(ledger.close(Instant()).empty());
}

TEST(History, IsBoundedAndKeepsItsOrderWhenTheClockIsSetBack) {
  History history;
  for (int i = 0; i < 400; ++i) history.add(WallTime(1000s - (i * 1s)), 1s, {});
  EXPECT_EQ(boost::json::parse(history.after(0)).as_array().size(), History::most_samples);
  EXPECT_EQ(history.after(1'000'398), R"([{"time":1000399,"seconds":1.000,"models":{}}])");

  const FiguresByModel large{{std::string(1U << 20U, 'm'), {.requests = 1}}};
  for (int i = 0; i < 10; ++i) history.add(WallTime(), 1s, large);
  EXPECT_LT(history.after(0).size(), History::most_bytes);
}

TEST(TrafficWatch, ReadsOnlyWhileSomebodyAsks) {
  const Loop loop(Loop::Time::simulated);
  std::int64_t readings = 0;
  const Routers routers{.own_figures = [&] { return counted("own", ++readings); }};
  TrafficWatch watch(routers);
  const auto samples = [&] {
    return boost::json::parse(block_on(watch.page(0))).at("samples").as_array().size();
  };
  block_on(sleep_for(1h));
  EXPECT_EQ(readings, 0);
  EXPECT_EQ(samples(), 0);
  block_on(sleep_for(10500ms));
  EXPECT_EQ(samples(), 10);
  block_on(sleep_for(1h));
  EXPECT_EQ(readings, 101);
  EXPECT_EQ(samples(), 0);
}

Task<Result<std::string>> read_slowly(int& readings) {
  co_await sleep_for(1s);
  co_return std::to_string(++readings);
}

TEST(OverviewCache, RestsNineTimesAsLongAsAReadingTook) {
  const Loop loop(Loop::Time::simulated);
  int readings = 0;
  OverviewCache cache([&] { return read_slowly(readings); });
  EXPECT_EQ(block_on(cache.get()).value(), "1");
  block_on(sleep_for(8s));
  EXPECT_EQ(block_on(cache.get()).value(), "1");
  block_on(sleep_for(1h));
  EXPECT_EQ(block_on(cache.get()).value(), "2");
}

}  // namespace
}  // namespace drover::console
