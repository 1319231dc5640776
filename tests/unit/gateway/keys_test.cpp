#include "gateway/keys.h"

#include "tests/support/check.h"

namespace drover::gateway {
namespace {

using testing::HasSubstr;

struct Parsed {
  explicit Parsed(const std::map<std::string, std::string>& entries)
      : ring(KeyRing::parse(entries, problems)) {}

  std::vector<std::string> problems;
  KeyRing ring;
};

TEST(Keys, AnEntryIsPlainKeysOrYaml) {
  const Parsed parsed({{"plain", "\xEF\xBB\xBF# note\r\n one \r\n\r\ntwo:2\r\n"},
                       {"yaml", "---\r\n# note\r\nkey: three\r\nnamespaces:\r\n  - a\r\n  - b\r\n"},
                       {"json", R"({"key":"four","namespaces":[]})"},
                       {"quoted", "key: '5'\nnamespaces: [a]"}});
  EXPECT_THAT(parsed.problems, testing::IsEmpty());
  ASSERT_EQ(parsed.ring.size(), 5U);
  EXPECT_EQ(*parsed.ring.find("one"), Grant{"plain"});
  EXPECT_TRUE(parsed.ring.find("two:2")->allows("any"));
  EXPECT_TRUE(parsed.ring.find("three")->allows("b"));
  EXPECT_FALSE(parsed.ring.find("three")->allows("c"));
  EXPECT_FALSE(parsed.ring.find("four")->allows("a"));
  EXPECT_EQ(parsed.ring.find("# note"), nullptr);
  EXPECT_EQ(parsed.ring.find(""), nullptr);
}

TEST(Keys, AMistakeAdmitsNobodyAndRevealsNothing) {
  const std::pair<std::string, std::string> cases[] = {
      {"\n# only a note\n", "empty"},
      {"secret with spaces", "neither"},
      {"key:secret\nnamespaces:[a]", "neither"},
      {"key: secret\nnamespace: [a]", "a field other than"},
      {"key: secret\nnamespaces: a", "a list of names"},
      {"key: secret\nnamespaces:", "a list of names"},
      {"key: secret\nnamespaces: [a", "neither"},
      {"Key=secret\nnamespaces=a", "neither"},
      {"secret\n\"namespace\":a", "neither"},
      {"key: secret\n%namespaces: [a]", "no `namespaces`"},
      {"key: secret\nnamespaces: [a]\nmaxPriority: 1.5", "a whole number"},
      {"secret\nmaxPriority=-1", "neither"},
      {"key: 123", "put a number in quotes"},
      {"namespaces: [a]", "no `key`"},
      {"secret\nnamespaces: [a]", "neither"},
  };
  for (const auto& [text, words] : cases) {
    const Parsed parsed({{"bad", text}, {"good", "other"}});
    EXPECT_EQ(parsed.ring.size(), 1U) << text;
    EXPECT_THAT(parsed.problems,
                testing::ElementsAre(testing::AllOf(HasSubstr("\"bad\""), HasSubstr(words),
                                                    testing::Not(HasSubstr("secret")))))
        << text;
  }
}

TEST(Keys, AMappingSpreadOverEntriesAdmitsNobody) {
  const Parsed parsed({{"key", "secret"}, {"namespaces", "a"}, {"other", "fine"}});
  EXPECT_EQ(parsed.ring.size(), 1U);
  EXPECT_THAT(parsed.problems, testing::Each(HasSubstr("inside one entry")));
  EXPECT_EQ(Parsed({{"key", "secret"}, {"other", "fine"}}).ring.size(), 2U);
}

TEST(Keys, OneKeyWithTwoGrantsAdmitsNobody) {
  const Parsed parsed({{"a", "secret"}, {"b", "key: secret\nnamespaces: [b]"}, {"c", "secret"}});
  EXPECT_EQ(parsed.ring.find("secret"), nullptr);
  EXPECT_THAT(parsed.problems, testing::ElementsAre(HasSubstr("the same key")));
}

RC_GTEST_PROP(Keys, NoSlipInAMappingOpensOtherNamespaces, (char noise)) {
  std::string text = "key: secret\nnamespaces: [mine]\n";
  const auto typed = *rc::gen::element<std::string>("", " ", "\n", ":", std::string(1, noise));
  text.replace(*rc::gen::inRange<std::size_t>(0, text.size()), *rc::gen::inRange<std::size_t>(0, 3),
               typed);
  const Parsed parsed({{"entry", text}});
  if (const Grant* grant = parsed.ring.find("secret")) RC_ASSERT(!grant->allows("theirs"));
}

}  // namespace
}  // namespace drover::gateway
