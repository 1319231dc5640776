#include <regex>

#include "kube/json_text.h"
#include "kube/patterns.h"
#include "kube/selector.h"
#include "tests/unit/kube/fixtures.h"

namespace drover::kube {
namespace {

std::string text_of(const std::string& alphabet, double scale = 0.1) {
  return *rc::gen::scale(scale, rc::gen::container<std::string>(rc::gen::elementOf(alphabet)));
}

TEST(Selector, MatchesAsKubernetesDoes) {
  const Labels labels{{"app", "chat"}, {"a.dev/empty", ""}};
  for (const char* text : {"", "app", "app=chat", "app == chat", "app in (x, chat)", "!tier",
                           "tier!=a", "tier notin (a)", "a.dev/empty=", "app,app!=x"}) {
    EXPECT_TRUE(must(LabelSelector::parse(text)).matches(labels)) << text;
  }
  for (const char* text : {"tier", "!app", "app!=chat", "tier=", "tier in (a)", "app,app=x"}) {
    EXPECT_FALSE(must(LabelSelector::parse(text)).matches(labels)) << text;
  }
  EXPECT_FALSE(matches(std::nullopt, labels));
  EXPECT_TRUE(matches(LabelSelector(), labels));
}

TEST(Selector, RefusesWhatIsNotOne) {
  for (const char* bad :
       {",", "a,", "=b", "a b", "a in b", "a in (b", "a=b c", "!a=b", "a>1", "A.b/c", "a=-"}) {
    EXPECT_FALSE(LabelSelector::parse(bad)) << bad;
  }
  EXPECT_EQ(error_of(LabelSelector{{{"a", "b,c"}}}.text()), R"("b,c" is not a label value)");
  EXPECT_EQ(error_of(LabelSelector{{}, {{"a"}}}.text()), R"(the term for "a" needs a value)");
}

RC_GTEST_PROP(Selector, MeansTheSameInTextAndJson, ()) {
  const auto key = rc::gen::element<std::string>("a", "in", "x.dev/b");
  const auto value = rc::gen::element<std::string>("", "1", "notin");
  LabelSelector selector;
  Labels labels;
  for (int i = *rc::gen::inRange(0, 4); i > 0; --i) labels[*key] = *value;
  if (*rc::gen::arbitrary<bool>()) selector.match_labels[*key] = *value;
  for (int i = *rc::gen::inRange(0, 3); i > 0; --i) {
    const int op = *rc::gen::resize(100, rc::gen::inRange(0, 4));
    selector.match_expressions.push_back({*key, static_cast<Requirement::Operator>(op)});
    if (op < 2) selector.match_expressions.back().values = {*value, *value};
  }
  RC_ASSERT(must(LabelSelector::parse(must(selector.text()))).matches(labels) ==
            selector.matches(labels));
  RC_ASSERT(decode<LabelSelector>(encode(selector)) == selector);
}

RC_GTEST_PROP(Selector, CanWriteWhateverItReads, ()) {
  const auto selector = LabelSelector::parse(text_of("aaain =!,()/", 0.08));
  if (selector) RC_ASSERT(LabelSelector::parse(must(selector->text())) == *selector);
}

RC_GTEST_PROP(Labels, AreCheckedAlikeInCodeAndInSchemas, ()) {
  static const std::regex key{std::string(patterns::label_key)};
  static const std::regex value{std::string(patterns::label_value)};
  const std::string text = text_of("aa1Z-_./");
  RC_ASSERT(is_label_key(text) == std::regex_match(text, key));
  RC_ASSERT(is_label_value(text) == std::regex_match(text, value));
}

RC_GTEST_PROP(Labels, CanStandForAnyName, (const std::string& name)) {
  RC_ASSERT(is_label_value(label_value_for(name)));
  RC_ASSERT((label_value_for(name) == name) == is_label_value(name));
  const std::string start = std::string(70, 'a') + name;
  RC_ASSERT(label_value_for(start + '1') != label_value_for(start + '2'));
}

RC_GTEST_PROP(ObjectSplitter, FindsTheObjectsWhereverPiecesEnd, ()) {
  std::vector<std::string> objects;
  std::string stream;
  for (int i = *rc::gen::inRange(0, 6); i > 0; --i) {
    objects.push_back(json::serialize(
        json::object{{text_of("{}[]\"\\a"), json::array{json::object(), text_of("}\"\\\n")}}}));
    stream += objects.back() + text_of(" \r\n", 0.02);
  }
  ObjectSplitter splitter;
  std::vector<std::string> found;
  for (std::size_t at = 0; at < stream.size();) {
    const auto size = *rc::gen::inRange<std::size_t>(1, 60);
    splitter.feed(stream.substr(std::exchange(at, at + size), size));
    while (const auto object = must(splitter.next())) found.emplace_back(*object);
  }
  RC_ASSERT(found == objects);
  RC_ASSERT(!splitter.inside_object());
}

TEST(ObjectSplitter, RefusesLargeObjectsAndOtherText) {
  ObjectSplitter small(8);
  small.feed(R"({"a":11}{"a":111})");
  EXPECT_EQ(must(small.next()), R"({"a":11})");
  EXPECT_EQ(small.next().error().cause, Cause::too_large);
  ObjectSplitter page;
  page.feed("<html>");
  EXPECT_EQ(page.next().error().cause, Cause::malformed);
}

RC_GTEST_PROP(JsonText, ReadsWhatIsBesideADeepValue, ()) {
  const auto depth = *rc::gen::inRange<std::size_t>(1, 10'000);
  const std::string deep = std::string(depth, '[') + R"("]\"")" + std::string(depth, ']');
  RC_ASSERT(std::string(string_at(must(parse_json(R"({"a":)" + deep + R"(,"b":"kept"})")), "/b")) ==
            "kept");
}

}  // namespace
}  // namespace drover::kube
