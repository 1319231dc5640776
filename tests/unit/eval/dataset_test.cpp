#include "agents/dataset/dataset.h"

#include <random>

#include "agents/dataset/keys.h"
#include "agents/dataset/task.h"
#include "agents/dataset/text.h"
#include "tests/support/check.h"

namespace drover::dataset {
namespace {

using testing::HasSubstr;
using Rows = std::vector<Row>;

std::string in_utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const unsigned unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8U : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8U);
  }
  return bytes;
}

TEST(Dataset, ReadsFilesAsPeopleSaveThem) {
  const Rows wanted{{"a, \"b\"\nc", {"5"}}, {"é😀", {"x"}}};
  const std::string csv = "prompt,answer\n\"a, \"\"b\"\"\nc\",5\né😀,x\n";
  const std::u16string_view excel = u"\uFEFFprompt\tanswer\r\n\"a, \"\"b\"\"\nc\"\t5\r\né😀\tx\r\n";
  const std::string first = R"({"prompt": "a, \"b\"\nc", "answer": 5})";
  const std::string second = R"({"id": {}, "Question": "é😀", "expected_answer": [" x "]})";
  const std::string files[] = {
      csv,
      "```csv\n" + csv + "```\n",
      gzip(csv),
      gzip(csv.substr(0, 20)) + gzip(csv.substr(20)),
      "\xEF\xBB\xBFprompt,answer\r\n\"a, \"\"b\"\"\r\nc\",5\r\n\r\né😀,x",
      "q,a\r\"a, \"\"b\"\"\rc\",5\ré😀,x\r",
      "sep=;\nID;Expected Answer;Question;\n1;5;\"a, \"\"b\"\"\nc\";\n;;;\n2;x\u00A0;é😀;\n",
      "My test, of today\n\n" + csv + "prompt,answer\n",
      "label, text, target\n0, \"a, \"\"b\"\"\nc\", 5\n1, é😀 , x\n",
      in_utf16(excel, false),
      in_utf16(excel, true),
      first + "\r\n\r\n" + second,
      first + "\n\xEF\xBB\xBF" + second + "\n",
      first + "\n// and\n" + second + "\n# end",
      "[\n" + first + ",\n" + second + "\n]\n",
  };
  for (const std::string& file : files) {
    const auto rows = read_rows("data", file, {});
    ASSERT_TRUE(rows) << rows.error().message << " in " << file;
    EXPECT_EQ(*rows, wanted) << file;
  }
}

TEST(Dataset, KeepsTextAsItIs) {
  const struct {
    std::string file;
    Options options;
    Row row;
  } cases[] = {
      {"q,a\n{{x}} = ,007", {}, {"{{x}} = ", {"007"}}},
      {"q\ta\n\"Hi\", he said\t5\" wide", {}, {"\"Hi\", he said", {"5\" wide"}}},
      {R"({"q": 12, "a": [0.1, 1e-5, 5.0, true, 9007199254740993]})",
       {},
       {"12", {"0.1", "0.00001", "5", "true", "9007199254740993"}}},
      {"Frage;Antwort\nx;y", {"frage", "Antwort"}, {"x", {"y"}}},
      {"y;x, z", {"2", "1"}, {"x, z", {"y"}}},
      {R"({"q": "x", "a": ["$1,200.50", "+3.0", "-.5", "10%"]})",
       {.match = "number"},
       {"x", {"1200.5", "3", "-0.5", "10"}}},
  };
  for (const auto& [file, options, row] : cases)
    EXPECT_EQ(must(read_rows("data", file, options)), Rows{row}) << file;
}

TEST(Dataset, SaysWhereAFileIsWrong) {
  const std::string good = "{\"q\": \"x\", \"a\": \"y\"}\n";
  const struct {
    std::string file;
    std::string message;
    Options options;
  } cases[] = {
      {" \n", "data: it has no prompts"},
      {"q,a\n", "it has no prompts"},
      {"[]", "it has no prompts"},
      {"q,a\n\"x\ny\",1\nz\n", "line 4: it has no answer"},
      {"q,a\n ,1\n", "line 2: it has no prompt"},
      {"q,a\nx, y,1\n", "line 2: it has 3 cells and the header has 2"},
      {"q,a\nx,1\n\"y,2\nz,3\n", "line 3: a quotation mark is never closed"},
      {"q,a\n\"x\" y,1\n", "line 2: text follows a closing quotation mark"},
      {"q,a\nx,1\ncaf\xE9,2\n", "line 3: it is not UTF-8"},
      {in_utf16(u"\uFEFFq,a\n\xD800,1", false), "line 2: it is not UTF-8"},
      {"Frage;Antwort\nx, y, z;1\n", R"(line 1: none of ["Frage", "Antwort"] is a usual name)"},
      {"instruction,input,output\nx,y,z\n",
       R"(both "instruction" and "input" could be the prompt)"},
      {"q,a\nx,1\n", "there is no \"z\" among", {.answer = "z"}},
      {"q,a\nx,1\n", "both prompt and answer", {.answer = "q"}},
      {"q,a\nx,1\n", "match must be", {.match = "fuzzy"}},
      {"q,a\nx,five\n", "line 2: the answer \"five\" must be a plain number", {.match = "number"}},
      {"q;a\nx;1,500\n", "line 2: the answer \"1,500\"", {.match = "number"}},
      {"q,a\nx,\"1,5\"\n", "line 2: the answer \"1,5\"", {.match = "number"}},
      {good + "\n{\"q\": \"x\", \"a\"\n" + good, "line 3: what begins here is not JSON"},
      {good + R"({"q": "x")", "line 2: what begins here is not JSON"},
      {good + "7", "line 2: expected an object"},
      {good + R"({"q": "x", "a": null})", "line 2: it has no answer"},
      {good + R"({"q": ["x"], "a": "y"})", "line 2: the prompt must be text"},
      {good + R"({"q": "x", "a": 123456789012345678901234})", "put it in quotes"},
      {good + R"({"q": "x"})", "line 2: none of [\"q\"] is a usual name for the answer"},
      {"[" + good, "the list has no end"},
      {in_utf16(u"q,a", false), "line 1: it has a zero byte"},
      {"PK\x03\x04", "save the sheet as CSV"},
      {gzip(good).substr(0, 20), "cut short"},
      {gzip(std::string(most_bytes + 1, ' ')), "more than 64 MiB"},
  };
  for (const auto& [file, message, options] : cases)
    EXPECT_THAT(read_rows("data", file, options).error_or(Error()).message, HasSubstr(message));
}

Dataset incompressible(std::size_t rows) {
  std::mt19937_64 random(rows);
  Dataset made{"big", {.match = "contains", .first_line = false}};
  while (made.rows.size() < rows)
    made.rows.push_back({fmt::format("{:x} {:x} {:x}", random(), random(), random()), {"é"}});
  return made;
}

TEST(Dataset, SpreadsOverConfigMapsAndComesBack) {
  for (const auto& [rows, maps] : {std::pair(3U, 1U), std::pair(40'000U, 2U)}) {
    const Dataset sent = incompressible(rows);
    const std::vector<Keys> packed = must(pack(sent));
    ASSERT_EQ(packed.size(), maps);
    Keys mounted{{"README", "ignored"}};
    for (const Keys& each : packed) mounted.insert(each.begin(), each.end());
    const std::vector<Dataset> got = must(unpack(mounted));
    ASSERT_EQ(got.size(), 1);
    EXPECT_EQ(task_files(got[0], "/d").task, task_files(sent, "/d").task);
    EXPECT_TRUE(got[0].rows == sent.rows);
  }
}

TEST(Dataset, SaysWhichKeyIsWrong) {
  const std::pair<Keys, std::string> cases[] = {
      {{{"sums.xlsx", ""}}, "TASK.csv or TASK.jsonl"},
      {{{"s.csv", "q,a\nx,1"}, {"s.tsv", "q\ta\nx\t1"}}, "another file is the task s"},
      {{{"s.csv.part-1-of-2", "q,a\n"}}, "no ConfigMap has s.csv.part-2-of-2"},
      {{{"s.csv", "q,a\nx,1"}, {"s.options", "macth: exact"}}, "s.options: \"macth\" is not"},
      {{{"s.csv", "x,1\ny,"}, {"s.options", "prompt: 1\r\nanswer: 2"}},
       "s.csv: line 2: it has no answer"},
  };
  for (const auto& [keys, message] : cases)
    EXPECT_THAT(unpack(keys).error_or(Error()).message, HasSubstr(message));
}

}  // namespace
}  // namespace drover::dataset
