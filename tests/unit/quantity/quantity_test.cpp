#include "base/quantity.h"

#include <limits>

#include "tests/support/check.h"

namespace drover {
namespace {

Quantity amount(std::string_view text) { return must(Quantity::parse(text)); }

TEST(Quantity, IsWrittenAsTheApiServerWritesIt) {
  const std::pair<const char*, const char*> cases[] = {
      {"1.5Gi", "1536Mi"}, {"0.5", "500m"},   {"1000", "1k"},     {"1024Ki", "1Mi"},
      {"0.5Ki", "512"},    {"1E", "1E"},      {"1E3", "1e3"},     {"1.5e3", "1500"},
      {"12e-3", "12e-3"},  {"+.5k", "500"},   {"5.", "5"},        {"-0", "0"},
      {"0.1n", "1n"},      {"-0.1n", "-1n"},  {"1e-999", "1e-9"}, {"1.1Ki", "1126400m"},
      {"7Ei", "7Ei"},      {"0e999999", "0"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(amount(text).text(), expected) << text;
}

TEST(Quantity, RefusesWhatIsNotOne) {
  for (const char* bad : {"", "1K", "1ki", "Gi", ".", "1.2.3", "1 Gi", " 1", "1e", "1e+-2", "1e1.5",
                          "--1", "1GB", "0x10"}) {
    EXPECT_THAT(error_of(Quantity::parse(bad)), testing::HasSubstr("is not a quantity")) << bad;
  }
  for (const char* huge : {"8Ei", "10E", "1e19", "-1e999", "9223372036854775807.1"}) {
    EXPECT_EQ(Quantity::parse(huge).error().cause, Cause::too_large) << huge;
  }
}

TEST(Quantity, ComparesValuesAndRoundsAwayFromZero) {
  EXPECT_EQ(amount("1.5Gi"), amount("1536Mi"));
  EXPECT_LT(amount("1G"), amount("1Gi"));
  EXPECT_EQ(amount("1001m").units(), 2);
  EXPECT_EQ(amount("-1001m").units(), -2);
  EXPECT_EQ(amount("1u").millis(), 1);
  EXPECT_EQ((Quantity() + amount("1Gi") * 3 - amount("512Mi")).text(), "2560Mi");
}

TEST(Quantity, Saturates) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  EXPECT_EQ(amount("1E").millis(), most);
  EXPECT_EQ((amount("7Ei") + amount("7Ei")).units(), most);
  EXPECT_EQ((amount("7Ei") * -most).units(), -most);
}

RC_GTEST_PROP(Quantity, AgreesWithIntegers, (std::int32_t a, std::int32_t b)) {
  RC_ASSERT(amount(fmt::format("{}Mi", a)).units() == a * 1048576LL);
  RC_ASSERT(amount(fmt::format("{}e-3", a)).millis() == a);
  RC_ASSERT((amount(fmt::format("{}m", a)) - Quantity(b)).millis() == a - b * 1000LL);
  RC_ASSERT((Quantity(a) < Quantity(b)) == (a < b));
}

RC_GTEST_PROP(Quantity, KeepsItsValueInText, (std::int32_t whole, std::uint64_t fraction)) {
  const auto suffix =
      *rc::gen::element<std::string>("", "n", "u", "m", "k", "G", "Ki", "Gi", "e2", "E-7");
  const Quantity value = amount(fmt::format("{}.{}{}", whole, fraction, suffix));
  RC_ASSERT(amount(value.text()).text() == value.text());
  RC_ASSERT((amount(value.text()) - value).text() == "0");
}

RC_GTEST_PROP(Quantity, GivesAnyTextAValueOrAnError, ()) {
  const auto text = *rc::gen::scale(
      0.1, rc::gen::container<std::string>(rc::gen::elementOf(std::string("0199.eEKi+-m"))));
  const auto value = Quantity::parse(text);
  if (value) RC_ASSERT(amount(value->text()).text() == value->text());
  if (!value) RC_ASSERT(value.error().message.contains(text));
}

}  // namespace
}  // namespace drover
