#include "discovery/kv_batch.h"

#include <boost/algorithm/hex.hpp>
#include <boost/json.hpp>

#include "base/files.h"
#include "discovery/kv_ledger.h"
#include "discovery/tokenizer_json.h"
#include "tests/support/check.h"

namespace drover::discovery {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

// [0, [EVENT]]
std::string batch_of(const std::string& event) { return "\x92\x00\x91"s + event; }

// Hashes -1 and ten bytes, parent 7, tokens 1 and 2, size 1, adapter "a", and a salt "s".
const std::string stored_as_array = batch_of(
    "\x99\xab"
    "BlockStored\x92\xff\xc4\x0a\x09\x09\0\0\0\0\0\0\x01\x02\x07\x92\x01\x02\x01\x05\xa3"
    "CPU\xa1"
    "a\x92\x92\xa1"
    "a\xa1s\x91\xa1"
    "a"s);

TEST(KvBatch, ReadsTheArrayForm) {
  const KvEvent event = must(decode_kv_batch(stored_as_array)).events.at(0);
  EXPECT_EQ(event.kind, KvEvent::Kind::stored);
  EXPECT_THAT(event.hashes, ElementsAre(~0ULL, 0x0102));
  EXPECT_EQ(event.parent, 7);
  EXPECT_THAT(event.tokens, ElementsAre(1, 2));
  EXPECT_EQ(event.medium, routing::KvIndex::Medium::offloaded);
  EXPECT_EQ(event.adapter, "a");
  EXPECT_THAT(event.salts, ElementsAre(testing::FieldsAre(0, "s")));
}

TEST(KvBatch, SkipsEventsOfNewTypes) {
  EXPECT_EQ(must(decode_kv_batch(batch_of("\x91\xa3New"))).events.at(0).kind,
            KvEvent::Kind::unknown);
}

TEST(KvBatch, SaysWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "not one MessagePack document"},
      {"\xdd\xff\xff\xff\xff", "not one MessagePack document"},
      {"\xdb\xff\xff\xff\xff", "not one MessagePack document"},
      {stored_as_array + "\x01", "not one MessagePack document"},
      {std::string(100, '\x91') + '\x01', "nested"},
      {"\x91\x01", "[time, events, rank]"},
      {batch_of("\x01"), "an event"},
      {batch_of("\x92\xac"
                "BlockRemoved\x91\xc3"),
       "a block's hash"},
  };
  for (const auto& [payload, problem] : cases) {
    EXPECT_THAT(error_of(decode_kv_batch(payload)), HasSubstr(problem));
  }
}

TEST(KvBatch, FollowsARealEngine) {
  const std::filesystem::path shared =
      environment_variable("DROVER_SHARED_DIR").value_or(DROVER_DEFAULT_SHARED_DIR);
  const auto text = read_file(shared / "upstream/vllm-kv-events.json");
  if (!text) GTEST_SKIP() << "set DROVER_SHARED_DIR: " << text.error();
  std::vector<KvBatch> batches;
  for (const boost::json::value all = boost::json::parse(*text); const auto& one : all.as_array()) {
    const std::string hex(one.at("payload_hex").as_string());
    batches.push_back(must(decode_kv_batch(boost::algorithm::unhex(hex))));
  }
  const auto match = [](const KvEvent& event, std::string_view adapter) {
    KvLedger ledger;
    KvLedger::Changes changes;
    ledger.store(event, changes);
    routing::KvIndex index;
    index.apply(changes, ledger.block_size());
    return index.match(routing::TokenPrompt(event.tokens, adapter));
  };
  EXPECT_EQ(match(batches.at(0).events.at(0), "a"), 128);
  EXPECT_EQ(match(batches.at(0).events.at(0), ""), 0);
  EXPECT_EQ(batches.at(1).events.at(0).kind, KvEvent::Kind::removed);
  EXPECT_THAT(batches.at(1).events.at(0).hashes, ElementsAre(17857064986135038017ULL));
  EXPECT_EQ(match(batches.at(1).events.back(), ""), 480);
  EXPECT_EQ(batches.at(2).events.at(0).kind, KvEvent::Kind::cleared);
}

RC_GTEST_PROP(KvBatch, RefusesEveryPartOfABatch, ()) {
  const auto length = *rc::gen::inRange<std::size_t>(0, stored_as_array.size());
  RC_ASSERT(!decode_kv_batch(stored_as_array.substr(0, length)));
}

TEST(KvBatch, SurvivesEveryChangeOfOneByte) {
  KvLedger ledger;
  routing::KvIndex index;
  const KvEvent parent{.hashes = {7}, .tokens = {0}, .block_size = 1};
  std::size_t applied = 0;
  for (std::size_t trial = 0; trial < stored_as_array.size() * 256; ++trial) {
    std::string payload = stored_as_array;
    payload[trial / 256] = static_cast<char>(trial % 256);
    KvLedger::Changes changes;
    ledger.store(parent, changes);
    for (const KvEvent& event : decode_kv_batch(payload).value_or(KvBatch()).events) {
      if (ledger.store(event, changes) == KvLedger::Outcome::applied) ++applied;
      if (trial % 8 != 0) ledger.remove(event, changes);
    }
    index.apply(changes, ledger.block_size());
  }
  EXPECT_GT(applied, 1000);
}

RC_GTEST_PROP(KvBatch, RefusesNoiseInPlaceOfEvents, (const std::string& noise)) {
  const auto batch = decode_kv_batch(batch_of(noise));
  RC_ASSERT((batch ? batch->events.size() == 1 : !batch.error().message.empty()));
}

TEST(TokenizerJson, FindsTheIdsThatAClientGave) {
  const std::pair<std::string_view, TokenIds> cases[] = {
      {R"({"prompt":[1, 2]})", {1, 2}}, {R"({"prompt":[[3],[4]]})", {3}},
      {R"({"prompt":"text"})", {}},     {R"({"prompt":["a","b"]})", {}},
      {R"({"prompt":[1,-2,3]})", {}},   {R"({"prompt":[1],"prompt":[]})", {}},
  };
  for (const auto& [body, ids] : cases) EXPECT_EQ(must(read_given_tokens(body)).ids, ids) << body;
  EXPECT_EQ(must(read_given_tokens(R"({"cache_salt":"\u0061"})")).cache_salt, "a");
}

TEST(TokenizerJson, ReadsBothFormsOfRendering) {
  EXPECT_THAT(must(read_rendered_tokens(R"({"token_ids":[5],"features":null})")), ElementsAre(5));
  EXPECT_THAT(must(read_rendered_tokens(R"([{"token_ids":[6]},{"token_ids":[7]}])")),
              ElementsAre(6));
  EXPECT_THAT(must(read_rendered_tokens(R"({"token_ids":[5],"features":{}})")), ElementsAre());
  for (const std::string_view answer : {"", "[]", "{}", "<html>", R"({"token_ids":[1)"}) {
    EXPECT_THAT(error_of(read_rendered_tokens(answer)), HasSubstr("the answer")) << answer;
  }
}

}  // namespace
}  // namespace drover::discovery
