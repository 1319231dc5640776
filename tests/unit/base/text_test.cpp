#include "base/text.h"

#include <simdjson.h>

#include "base/clock.h"
#include "tests/support/check.h"

namespace drover {
namespace {

TEST(Durations, ReadAsGoWritesThem) {
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1.5s"), 1500ms);
  EXPECT_EQ(parse_duration("1h30m"), 90min);
  EXPECT_EQ(parse_duration("0"), 0s);
  for (const char* bad : {"", "5", "s", "-1s", "1 s", "1d", "1..2s", "9999999h"}) {
    EXPECT_FALSE(parse_duration(bad)) << bad;
  }
}

RC_GTEST_PROP(Durations, SurviveFormatting, ()) {
  const Duration duration = *rc::gen::inRange(0, 1'000'000) * 1ms;
  RC_ASSERT(parse_duration(format_duration(duration)) == duration);
}

TEST(Timestamps, HonourZonesAndFractions) {
  EXPECT_EQ(format_timestamp(must(parse_timestamp("2024-02-29T23:30:00.5-01:00")), 6),
            "2024-03-01T00:30:00.500000Z");
  for (const char* bad : {"2023-02-29T00:00:00Z", "2024-01-01T24:00:00Z", "2024-01-01T00:00:00",
                          "2024-01-01", "2024-01-01T00:00:00.Z"}) {
    EXPECT_FALSE(parse_timestamp(bad)) << bad;
  }
}

RC_GTEST_PROP(Timestamps, SurviveFormatting, ()) {
  const WallTime time(
      *rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, 4'000'000'000'000'000)) * 1us);
  RC_ASSERT(parse_timestamp(format_timestamp(time, 6)) == time);
}

RC_GTEST_PROP(Base64, DecodesWhatItEncodes, (const std::string& bytes)) {
  RC_ASSERT(base64_decode(base64_encode(bytes) + "\r\n") == bytes);
}

TEST(Base64, RefusesWhatIsNot) {
  for (const char* bad : {"a", "ab=c", "a===", "ab!d", "YQ==YQ=="})
    EXPECT_FALSE(base64_decode(bad)) << bad;
}

RC_GTEST_PROP(Utf8, IsRepairedOnlyWhereBroken, (const std::string& bytes)) {
  const std::string text = "é€😀" + bytes;
  const std::string repaired = valid_utf8(text);
  RC_ASSERT(simdjson::validate_utf8(repaired));
  RC_ASSERT((repaired == text) == simdjson::validate_utf8(text));
  RC_ASSERT(simdjson::validate_utf8(truncate(repaired, *rc::gen::inRange<std::size_t>(0, 20))));
}

TEST(Text, SplitsAndTrims) {
  EXPECT_THAT(split(" a, b ,,c\r\n", ','), testing::ElementsAre("a", "b", "c"));
  EXPECT_EQ(parse_number<int>("12x"), std::nullopt);
  EXPECT_EQ(parse_number<std::uint16_t>("65536"), std::nullopt);
}

}  // namespace
}  // namespace drover
