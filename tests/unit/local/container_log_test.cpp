#include "local/container_log.h"

#include "local/log_file.h"
#include "tests/support/check.h"

namespace drover::local {
namespace {

RC_GTEST_PROP(ContainerLog, GivesBackAnyOutputHoweverItIsCut, (std::vector<std::string> writes)) {
  std::string printed;
  std::string records;
  for (std::string& piece : writes) {
    std::ranges::replace_if(piece, [](char c) { return c % 8 == 0; }, '\n');
    printed += piece;
    records += to_records(piece, WallTime(1h));
  }
  const std::size_t step = *rc::gen::inRange(1, 100);
  LogDecoder decoder({});
  std::string decoded;
  for (std::size_t at = 0; at < records.size(); at += step)
    decoded += decoder.feed(records.substr(at, step));
  RC_ASSERT(decoded == printed);
}

TEST(ContainerLog, ALineInPartsHasTheTimeOfItsStart) {
  const std::string records = to_records("a\nb", WallTime(1s)) + to_records("c\nd\n", WallTime(2s));
  EXPECT_EQ(LogDecoder({.since = WallTime(2s)}).feed(records), "d\n");
  EXPECT_EQ(LogDecoder({.skipped_lines = 1, .timestamps = true}).feed(records),
            "1970-01-01T00:00:01.000000Z bc\n1970-01-01T00:00:02.000000Z d\n");
}

TEST(LastLines, CountsAnUnfinishedOne) {
  EXPECT_EQ(last_lines("a\nb\nc", 2), "b\nc");
  EXPECT_EQ(last_lines("a\n\nc\n", 2), "\nc\n");
  EXPECT_EQ(last_lines("a\n", 5), "a\n");
  EXPECT_EQ(last_lines("a\n", 0), "");
}

}  // namespace
}  // namespace drover::local
