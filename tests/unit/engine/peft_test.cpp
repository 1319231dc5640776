#include "engine/peft.h"

#include <unistd.h>

#include "base/files.h"
#include "tests/support/check.h"

namespace drover::engine {
namespace {

TEST(PeftConfig, HasTheHighestRankOfAnyModule) {
  const PeftConfig plain{.r = 8, .rank = 8};
  const std::pair<std::string_view, PeftConfig> cases[] = {
      {R"({"r":8,"rank_pattern":{},"modules_to_save":null})", plain},
      {"\xEF\xBB\xBF{\r\n// ours\r\n\"r\": 8,\r\n}\r\n", plain},
      {R"({"r":8,"dropout":NaN})", plain},
      {R"({"r":8,"rank_pattern":{"q":4,"v":64}})", {.r = 8, .rank = 64, .has_patterns = true}},
      {R"({"peft_type":"LORA","r":4,"lora_alpha":0.5,"use_rslora":true,"use_dora":true,
           "modules_to_save":["head"],"base_model_name_or_path":"a/b"})",
       {4, 4, 0.5, true, false, true, true}},
  };
  for (const auto& [text, config] : cases) EXPECT_EQ(must(parse_peft_config(text)), config) << text;
}

TEST(PeftConfig, NamesWhatIsWrong) {
  const std::pair<std::string_view, std::string> cases[] = {
      {"", "is not JSON"},
      {"[]", "is not an object"},
      {"{}", "`r`"},
      {R"({"r":"8"})", "`r`"},
      {R"({"r":-8})", "`r`"},
      {R"({"r":1e30})", "`r`"},
      {R"({"r":8,"rank_pattern":{"q":null}})", R"("q" in `rank_pattern`)"},
      {R"({"peft_type":"IA3"})", R"("IA3", not LORA)"},
  };
  for (const auto& [text, words] : cases) {
    EXPECT_THAT(error_of(parse_peft_config(text)), testing::HasSubstr(words));
  }
}

TEST(PeftConfig, IsMendedOnlyIfEnginesWouldFailOnIt) {
  EXPECT_EQ(mended_peft_config("{\"r\": 8}\r\n"), std::nullopt);
  EXPECT_EQ(mended_peft_config("{"), std::nullopt);
  EXPECT_EQ(mended_peft_config("\xEF\xBB\xBF{\"r\": 8,}"), R"({"r":8})");
}

std::string safetensors(std::string_view header, std::size_t data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length)
      .append(header)
      .append(data, 'x');
}

Result<std::vector<Tensor>> index_of(const std::string& bytes) {
  const std::filesystem::path file = testing::TempDir() + fmt::format("weights-{}", ::getpid());
  must(write_file(file, bytes));
  auto index = read_safetensors_index(file);
  std::filesystem::remove(file);
  return index;
}

std::string zeros(std::size_t count) {
  std::string list = "[0";
  for (std::size_t i = 1; i < count; ++i) list += ",0";
  return list + "]";
}

TEST(PeftConfig, HasBoundedValues) {
  const std::string text = R"({"r":8,"x":)" + zeros(300'000) + ",}";
  EXPECT_THAT(error_of(parse_peft_config(text)), testing::HasSubstr("more than 262144 values"));
  EXPECT_EQ(mended_peft_config(text), std::nullopt);
}

TEST(Safetensors, HasRoomForEveryExpertAndNoMore) {
  const auto with_tensors = [](std::size_t count, std::string_view stem) {
    std::string header = "{\r\n \"__metadata__\" : {\"format\": \"pt\"} ";
    for (std::size_t i = 0; i < count; ++i) {
      header += fmt::format(R"(, "{}{}":{{"dtype":"BF16","shape":[16,7168],"data_offsets":[0,0]}})",
                            stem, i);
    }
    return index_of(safetensors(header + "}   ", 0));
  };
  const std::string_view expert =
      "base_model.model.model.layers.60.mlp.experts.down_proj.lora_A.weight";
  EXPECT_EQ(must(with_tensors(94'000, expert)).size(), 94'000U);
  EXPECT_THAT(error_of(with_tensors(140'000, "")), testing::HasSubstr("more than 131072 tensors"));

  const std::pair<std::string, std::string> cases[] = {
      {"{}" + std::string(16U << 20U, ' '), "a header of more than 16777216 bytes"},
      {R"({"__metadata__":)" + zeros(300'000) + "}", "an entry of more than 524288 bytes"},
      {R"({"w":{"shape":)" + zeros(3000) + "}}", "an entry of more than 4096 bytes"},
      {R"({"w":{"data_offsets":[0,0],"shape":)" + zeros(9) + "}}", "broken entry"},
      {R"({"__metadata__":{},})", "not JSON"},
      {R"({"__metadata__":{})", "not JSON"},
      {R"({"__metadata__" {}})", "not JSON"},
      {"{1:2}", "not JSON"},
      {"{}{}", "not JSON"},
  };
  for (const auto& [header, words] : cases) {
    EXPECT_THAT(error_of(index_of(safetensors(header, 0))), testing::HasSubstr(words));
  }
}

TEST(Safetensors, MustBeAsLongAsTheHeaderSays) {
  const std::string header =
      R"({"__metadata__":{},"w":{"dtype":"F16","shape":[2,4],"data_offsets":[0,16]}})";
  const Tensor tensor = must(index_of(safetensors(header, 16))).at(0);
  EXPECT_EQ(std::tie(tensor.name, tensor.dtype, tensor.bytes), std::tuple("w", "F16", 16U));
  EXPECT_EQ(tensor.offset, 8 + header.size());
  EXPECT_THAT(tensor.shape, testing::ElementsAre(2, 4));

  const std::pair<std::string, std::string> cases[] = {
      {safetensors(header, 15), "cut short"},
      {safetensors(header, 0).substr(0, 20), "cut short"},
      {safetensors(header, 17), "1 bytes too many"},
      {"", "not a safetensors file"},
      {"version https://git-lfs", "not a safetensors file"},
      {safetensors("nonsense", 0), "not JSON"},
      {safetensors(R"({"w":{"shape":[],"data_offsets":[4,0]}})", 4), "broken entry"},
  };
  for (const auto& [bytes, words] : cases) {
    EXPECT_THAT(error_of(index_of(bytes)), testing::HasSubstr(words));
  }
}

}  // namespace
}  // namespace drover::engine
