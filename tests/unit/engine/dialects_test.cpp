#include <boost/json.hpp>

#include "base/files.h"
#include "engine/models.h"
#include "engine/scraping.h"
#include "tests/support/check.h"

namespace drover::engine {
namespace {

std::optional<Load> parse_load(std::string_view page) { return Dialect::common()->read(page); }

TEST(Load, SumsVllmRanksAndAveragesTheirCaches) {
  const auto load = parse_load(R"(# HELP vllm:num_requests_waiting 9
vllm:num_requests_waiting{engine="0",model_name="a } \" 7"} 2.0
vllm:num_requests_waiting{engine="1",model_name="m"} 3.0 1700000000
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 2.0
vllm:num_requests_running{engine="0"} 1e+01
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.75
vllm:cache_config_info{block_size="16",hash_block_size="None",num_gpu_blocks="100",num_gpu_blocks_override="None"} 1.0
)");
  EXPECT_EQ(load, (Load{5, 10, 0.5, 1600, 16}));
}

TEST(Load, ReadsSglangAndLlamaCpp) {
  EXPECT_EQ(parse_load("sglang:num_queue_reqs{a=\"b\",} 4\r\nsglang:num_running_reqs{} "
                       "2\r\nsglang:token_usage 0.5\r\n"
                       "sglang:max_total_num_tokens 900"),
            (Load{4, 2, 0.5, 900}));
  EXPECT_EQ(parse_load("llamacpp:requests_processing 3\nllamacpp:requests_deferred 1\n"),
            (Load{1, 3}));
}

TEST(Load, ReadsTensorRtAloneAndInTriton) {
  EXPECT_EQ(parse_load(R"(trtllm_num_requests_waiting 1
trtllm_num_requests_running 2
trtllm_kv_cache_utilization 0.5
trtllm_kv_cache_tokens_per_block 32
trtllm_kv_cache_max_blocks 10
)"),
            (Load{1, 2, 0.5, 320, 32}));
  EXPECT_EQ(parse_load(R"(nv_inference_pending_request_count{model="m"} 50
nv_trt_llm_request_metrics{model="m",request_type="waiting"} 1
nv_trt_llm_request_metrics{model="m",request_type="scheduled"} 2
nv_trt_llm_request_metrics{model="m",request_type="max"} 64
nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"} 0.5
nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="tokens_per"} 32
nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="max"} 10
)"),
            (Load{1, 2, 0.5, 320, 32}));
}

TEST(Load, TakesTheUnionOfTheNewestAdapterSeries) {
  const Load load = must(parse_load(R"(vllm:num_requests_running 1
vllm:lora_requests_info{max_lora="4",running_lora_adapters="old",waiting_lora_adapters=""} 1.5e9
vllm:lora_requests_info{max_lora="4",running_lora_adapters="a, b",waiting_lora_adapters="b,c,a"} 1.7e9
vllm:lora_requests_info{max_lora="4",running_lora_adapters="",waiting_lora_adapters=""} 1.6e9
)"));
  ASSERT_TRUE(load.adapters);
  EXPECT_EQ(*load.adapters, (Adapters{.slots = 4, .names = {"a", "b", "c"}, .running = 2}));
}

TEST(Scraping, ChoosesTheDialectByThePodsLabel) {
  const std::string page =
      "nv_inference_pending_request_count 3\nq{kind=\"a\"} 5\nq{kind=\"b\"} 7\n";
  Scraping scraping;
  must(scraping.set_gauge(Gauge::Meaning::waiting, "q{ kind = \"b\" }"));
  const std::pair<Labels, std::uint32_t> cases[] = {
      {{}, 7},
      {{{"llm-d.ai/engine-type", "unheard-of"}}, 7},
      {{{"llm-d.ai/engine-type", "triton"}}, 3},
      {{{"inference.networking.k8s.io/engine-type", "triton"}}, 3},
  };
  for (const auto& [labels, waiting] : cases)
    EXPECT_EQ(scraping.dialect_for(labels)->read(page), Load{waiting});
}

TEST(Scraping, RefusesMalformedSpecs) {
  for (const char* spec : {"{a=b}", "a{", "a{b}", "a{b=c}d", "a b", "9a", "a{=c}"}) {
    EXPECT_THAT(error_of(Gauge::parse(Gauge::Meaning::waiting, spec)), testing::HasSubstr(spec));
  }
}

TEST(Load, IsUnknownWithoutSensibleCounts) {
  for (const char* page : {"", "<html>", "go_goroutines 5", "vllm:num_requests_running NaN",
                           "vllm:num_requests_running -1", "vllm:num_requests_running{a=\"b 1"}) {
    EXPECT_EQ(parse_load(page), std::nullopt) << page;
  }
}

TEST(Load, ReadsAPageOfARealVllm) {
  const std::string shared =
      environment_variable("DROVER_SHARED_DIR").value_or(DROVER_DEFAULT_SHARED_DIR);
  const auto page = read_file(shared + "/upstream/vllm-metrics.txt");
  if (!page) GTEST_SKIP() << "set DROVER_SHARED_DIR: " << page.error();
  EXPECT_EQ(parse_load(*page), (Load{.cache_tokens = 23296,
                                     .block_size = 128,
                                     .adapters = std::make_shared<Adapters>(Adapters{.slots = 1}),
                                     .finished = 10}));
}

RC_GTEST_PROP(Load, NoLabelValueChangesTheSample, (const std::string& value, std::uint16_t count)) {
  std::string escaped;
  for (const char c : value + "} 1\n\"\\") {
    if (c == '"' || c == '\\' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  RC_ASSERT(parse_load(fmt::format("vllm:num_requests_running{{m=\"{}\"}} {}\n", escaped, count)) ==
            Load{.running = count});
}

RC_GTEST_PROP(Load, StaysInRangeOnAnyPage, ()) {
  const auto words = *rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>(
      "\nvllm:num_requests_running", "\nvllm:kv_cache_usage_perc", "\nvllm:cache_config_info{",
      "block_size=\"1e300\"", ",num_gpu_blocks=\"1e300\"", "{", "}", "\"", "\\", "=\"", " 1e308",
      " inf", " 2"));
  const Load load =
      parse_load(std::ranges::fold_left(words, std::string(), std::plus())).value_or(Load());
  RC_ASSERT(load.running <= 1'000'000U && load.cache_use >= 0 && load.cache_use <= 1 &&
            load.cache_tokens <= 10'000'000'000U);
}

RC_GTEST_PROP(Load, DamageToOneLineLeavesTheOthersAlone, ()) {
  std::string line = *rc::gen::element<std::string>(
      R"(vllm:lora_requests_info{max_lora="2",running_lora_adapters="a,b"} 1e9)",
      R"(vllm:cache_config_info{block_size="16",num_gpu_blocks="100"} 1.0)",
      R"(nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"} 0.5)");
  for (const auto& [place, byte] :
       *rc::gen::arbitrary<std::vector<std::pair<std::uint16_t, char>>>())
    line[place % line.size()] = byte;
  line.resize(*rc::gen::inRange<std::size_t>(0, line.size() + 1));
  const Load load = must(parse_load(line + "\nvllm:num_requests_waiting 3\n" + line));
  RC_ASSERT(load.waiting == 3U && load.cache_use <= 1);
}

TEST(Models, KeepsWhatClientsNeedOfEachEngine) {
  EXPECT_THAT(must(parse_models(R"({"data":[
      {"id":"lora","owned_by":"vllm","root":"/secret/path","parent":"base","max_model_len":null},
      {"id":"base","owned_by":"vllm","parent":null,"max_model_len":4096},
      {"id":"gguf","aliases":["gguf","other"],"meta":{"n_ctx":512}},
      {"id":""},{"id":7},"junk"]})")),
              testing::ElementsAre(Model{"base", "vllm", "", 4096}, Model{"gguf", "", "", 512},
                                   Model{"lora", "vllm", "base"}, Model{"other", "", "", 512}));
}

TEST(Models, RefusesWhatIsNoListOrTooLong) {
  for (const char* body : {"", "[]", "{}", R"({"data":{}})", "<html>"})
    EXPECT_FALSE(parse_models(body)) << body;
  boost::json::array entries;
  for (std::size_t i = 0; i <= most_models_per_engine; ++i)
    entries.push_back(boost::json::object{{"id", std::to_string(i)}});
  EXPECT_EQ(
      parse_models(boost::json::serialize(boost::json::object{{"data", entries}})).error().cause,
      Cause::too_large);
}

}  // namespace
}  // namespace drover::engine
