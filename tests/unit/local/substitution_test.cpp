#include "local/substitution.h"

#include <ranges>

#include "tests/support/check.h"

namespace drover::local {
namespace {

rc::Gen<std::string> text_of(const std::vector<std::string>& pieces) {
  return rc::gen::map(
      rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces)),
      [](const auto& parts) { return std::ranges::to<std::string>(std::views::join(parts)); });
}

TEST(Expand, FollowsKubernetesRules) {
  const Environment variables{{"A", "1"}, {"LOOP", "$(A)"}, {"EMPTY", ""}};
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"$(A)$(A)", "11"}, {"x$(EMPTY)y", "xy"}, {"$(LOOP)", "$(A)"},    {"$(B)", "$(B)"},
      {"$$(A)", "$(A)"},  {"$$$(A)", "$1"},     {"$A ${A}", "$A ${A}"}, {"$(A", "$(A"},
      {"$()", "$()"},     {"$", "$"},           {"$($(A))", "$($(A))"}};
  for (const auto& [text, expanded] : cases) EXPECT_EQ(expand(text, variables), expanded) << text;
}

RC_GTEST_PROP(Expand, DoublingEveryDollarProtectsAnyText, ()) {
  const std::string text = *text_of({"$", "(", ")", "A", "$(A)"});
  std::string escaped;
  for (const char c : text) escaped.append(c == '$' ? 2 : 1, c);
  RC_ASSERT(expand(escaped, {{"A", "1"}}) == text);
}

TEST(ReplaceMounts, ActsOnlyAtPathBoundaries) {
  const Mount mounts[] = {{"/data", "/D"}, {"/data/keys", "/K"}, {"/tmp", "/tmp/pod"}, {"", "/R"}};
  const std::pair<std::string_view, std::string_view> changed[] = {
      {"/data", "/D"},
      {"--in=/data/a,/data/keys/b", "--in=/D/a,/K/b"},
      {"/data/keystore", "/D/keystore"},
      {"/bin:/data:/x", "/bin:/D:/x"},
      {R"({"p":"/data"} >/data/data)", R"({"p":"/D"} >/D/data)"},
      {"file:///data/m", "file:///D/m"},
      {"${X:-/data}", "${X:-/D}"},
      {"/tmp/tmp", "/tmp/pod/tmp"}};
  for (const auto& [text, replaced] : changed) EXPECT_EQ(replace_mounts(text, mounts), replaced);
  for (const std::string_view text : {"/database", "/data.bak", "/x/data", "./data", "http://data",
                                      "http://h:80/data", "${DIR}/data", "/"}) {
    EXPECT_EQ(replace_mounts(text, mounts), text);
  }
}

RC_GTEST_PROP(ReplaceMounts, IsUndoneByTheReverseMount, ()) {
  const std::string text = *text_of({"/a", "/", "a", " ", "=", ".", ":"});
  const Mount there[] = {{"/a", "/Z"}};
  const Mount back[] = {{"/Z", "/a"}};
  RC_ASSERT(replace_mounts(replace_mounts(text, there), back) == text);
}

RC_GTEST_PROP(StaysInside, AcceptsNothingThatLeaves, ()) {
  const std::string path = *rc::gen::resize(6, text_of({"..", ".", "/", "a"}));
  const std::string joined = (std::filesystem::path("/v") / path).lexically_normal();
  RC_ASSERT(!stays_inside(path) || joined.starts_with("/v/"));
}

}  // namespace
}  // namespace drover::local
