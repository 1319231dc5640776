#include "base/yaml.h"

#include <boost/json.hpp>

#include "tests/support/check.h"

namespace drover {
namespace {

namespace json = boost::json;
using testing::HasSubstr;

TEST(Yaml, ReadsWhatPeopleWrite) {
  const std::pair<std::string, const char*> cases[] = {
      {"a: 1\nb: [x, 2.5]\nc: {d: ~}\n", R"({"a":1,"b":["x",2.5],"c":{"d":null}})"},
      {"[yes, No, on, OFF, true, tRue]", R"([true,false,true,false,true,"tRue"])"},
      {"['1', \"true\", 'null', '', !!str 5, !!int '6']", R"(["1","true","null","","5",6])"},
      {"[0x1F, 0644, 0o17, 0b11, 1_000, -3, +4, 1e3, .5, 089]",
       "[31,420,15,3,1000,-3,4,1e3,0.5,89.0]"},
      {"[1.2.3, 500m, 1e, '-', 2024-01-01, .inf, nan]",
       R"(["1.2.3","500m","1e","-","2024-01-01",".inf","nan"])"},
      {"- 18446744073709551615\n- -9223372036854775808",
       "[18446744073709551615,-9223372036854775808]"},
      {"1: a\non: b\n", R"({"1":"a","on":"b"})"},
      {"\xEF\xBB\xBF# note\r\na: |\r\n  x\r\n  y\r\nb: z # more\r\n", R"({"a":"x\ny\n","b":"z"})"},
      {std::string("\xFF\xFE"
                   "a\0:\0 \0b\0\n\0",
                   12),
       R"({"a":"b"})"},
      {"a: |+\n  x\n\n", R"({"a":"x\n\n"})"},
      {"a: 1\n...\n", R"({"a":1})"},
      {"{\n\t\"a\": \"\\ud83d\\ude00\"\n}", R"({"a":"😀"})"},
      {"a: &x [1]\nb: *x\n", R"({"a":[1],"b":[1]})"},
      {"- &p {a: 1, b: 1}\n- &q {a: 2, c: 2}\n- {<<: [*p, *q], b: 3}",
       R"([{"a":1,"b":1},{"a":2,"c":2},{"a":1,"b":3,"c":2}])"},
      {"'<<': {a: 1}", R"({"<<":{"a":1}})"},
      {"# nothing\n", "null"},
      {"", "null"},
      {"// mine\n{\"a\": 1 // note\n}", R"({"a":1})"},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(must(yaml::parse(text)), json::parse(expected)) << text;
  }
}

TEST(Yaml, SkipsEmptyDocuments) {
  const char* text = "---\n---\na: 1\n---\n# none\n---\nb: 2\n---\n";
  EXPECT_EQ(must(yaml::parse_all(text)),
            (std::vector{json::parse(R"({"a":1})"), json::parse(R"({"b":2})")}));
  EXPECT_EQ(error_of(yaml::parse(text)), "expected one document, found 2");
}

TEST(Yaml, NamesTheLineAndTheCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"a: 1\nb: 2\na: 3\n", "line 3: the key \"a\" is given twice"},
      {"a: 1\nb: c: d\n", "line 2: "},
      {"a: \"open\nb: 2\n", "a quotation is never closed"},
      {"a: *nowhere\n", "line 1: the referenced anchor is not defined"},
      {"a: &x [*x]\n", "line 1: an alias is inside its own anchor"},
      {"a:\n  <<: 5\n", "line 2: only mappings can be merged"},
      {"[a]: 1\n", "line 1: a key must be text"},
      {"a: \xFF\n", "line 1: the text is not UTF-8"},
      {"a:\n- b:\n\tc: 1\n", "indent with spaces, not tabs"},
      {",", "line 1: this cannot start a value"},
      {std::string(129, '[') + std::string(129, ']'), "nested more than 128 levels deep"},
      {std::string(100'000, '['), "line 1: "},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_THAT(error_of(yaml::parse(text)), HasSubstr(expected)) << text.substr(0, 40);
  }
}

TEST(Yaml, BoundsWhatAliasesAdd) {
  std::string wide = "a0: &a0 [x]\n";
  std::string deep = wide;
  for (int i = 1; i < 200; ++i) {
    wide += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", i, i - 1);
    deep += fmt::format("a{0}: &a{0} [*a{1}]\n", i, i - 1);
  }
  EXPECT_THAT(error_of(yaml::parse(wide)), HasSubstr("aliases expand to more than 16 MiB"));
  EXPECT_THAT(error_of(yaml::parse(deep)), HasSubstr("nested more than 128"));
}

TEST(Yaml, WritesBlocks) {
  EXPECT_EQ(yaml::format(json::parse(R"({"a":[{"b":1,"c":[]},["no"]],"d":{"e":"x: y","f":2.0}})")),
            "a:\n  - b: 1\n    c: []\n  - - \"no\"\nd:\n  e: \"x: y\"\n  f: 2.0\n");
}

std::string from_pieces(const std::vector<std::string>& pieces) {
  std::string text;
  for (const std::string& piece :
       *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces))) {
    text += piece;
  }
  return text;
}

std::string awkward_text() {
  static const std::vector<std::string> pieces{"a",
                                               "no",
                                               "null",
                                               "1",
                                               "e",
                                               ".",
                                               " ",
                                               ": ",
                                               " #",
                                               "-",
                                               "\n",
                                               "\t",
                                               "\"",
                                               "'",
                                               "\\",
                                               "<<",
                                               "é",
                                               "😀",
                                               "\x7F",
                                               "\xC2\x85",
                                               std::string(1, '\0'),
                                               std::string(400, 'k')};
  return *rc::gen::resize(*rc::gen::inRange(0, 6),
                          rc::gen::exec([] { return from_pieces(pieces); }));
}

json::value any_value(int depth) {
  const int size = *rc::gen::inRange(0, 4);
  switch (*rc::gen::resize(100, rc::gen::inRange(0, depth > 0 ? 9 : 5))) {
    case 0:
      return nullptr;
    case 1:
      return *rc::gen::arbitrary<bool>();
    case 2:
      return *rc::gen::arbitrary<std::int64_t>();
    case 3:
      return *rc::gen::arbitrary<double>();
    case 4:
      return json::string(awkward_text());
    case 5:
    case 6: {
      json::array list;
      for (int i = 0; i < size; ++i) list.push_back(any_value(depth - 1));
      return list;
    }
    default: {
      json::object mapping;
      for (int i = 0; i < size; ++i) mapping[awkward_text()] = any_value(depth - 1);
      return mapping;
    }
  }
}

RC_GTEST_PROP(Yaml, ReadsBackWhatItWrites, ()) {
  const json::value value = any_value(4);
  RC_LOG() << yaml::format(value);
  RC_ASSERT(json::serialize(must(yaml::parse(yaml::format(value)))) == json::serialize(value));
}

RC_GTEST_PROP(Yaml, GivesAnyTextAValueOrALine, ()) {
  const std::string text =
      from_pieces({"a",  ": ", "- ", "\n", "  ", "[",     "]",     "{",   "}", ",", "&x ",
                   "*x", "<<", "? ", "|",  "\"", "---\n", "...\n", "!t ", "%", "#"});
  const auto documents = yaml::parse_all(text);
  if (!documents) RC_ASSERT(documents.error().message.starts_with("line "));
}

}  // namespace
}  // namespace drover
