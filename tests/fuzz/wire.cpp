// What arrives over a socket: from clients, proxies, engines and the API server.
#include <boost/json.hpp>

#include "actuation/replies.h"
#include "agents/driver/registry.h"
#include "agents/launcher/config.h"
#include "agents/llama/metrics_page.h"
#include "agents/llama/selection.h"
#include "artifacts/bucket_page.h"
#include "discovery/kv_batch.h"
#include "discovery/tokenizer_json.h"
#include "engine/activity.h"
#include "engine/dialect.h"
#include "engine/lora.h"
#include "engine/models.h"
#include "kube/json_text.h"
#include "net/chunked.h"
#include "net/grpc_call.h"
#include "net/head.h"
#include "picker/messages.h"
#include "replay/answer.h"
#include "routing/figures.h"
#include "routing/json_reader.h"
#include "routing/query.h"
#include "routing/request.h"
#include "routing/response_scanner.h"
#include "routing/trace_context.h"
#include "tests/fuzz/target.h"

namespace drover::fuzz {
namespace {

using Pieces = std::vector<std::string_view>;

void http_head(std::string_view input) {
  const std::size_t end = input.find("\r\n\r\n");
  if (end == std::string_view::npos) return;
  for (const auto kind : {net::Head::Kind::request, net::Head::Kind::response}) {
    net::Head head;
    if (!head.parse(kind, input.substr(0, end + 4))) continue;
    for (const net::Header& header : head.headers) {
      expect(header.value.find_first_of("\r\n") == std::string_view::npos, "a value is one line");
      std::ignore = head.is_hop_by_hop(header.name);
    }
    std::ignore = head.query("a");
    std::ignore = routing::read_controls(head.headers);
    std::ignore = routing::trace_id_in(head.headers);
    std::ignore = routing::api_for(head.path());
  }
}

std::optional<std::string> unchunked(const Pieces& pieces) {
  net::ChunkedDecoder decoder;
  std::string body;
  for (const std::string_view piece : pieces) {
    std::string bytes(piece);
    const auto step = decoder.decode(bytes);
    if (!step) return std::nullopt;
    body.append_range(step->payload);
    if (decoder.done()) break;
  }
  return body;
}

class Collector : public net::GrpcHandler {
 public:
  explicit Collector(std::vector<std::string>& messages) : messages_(&messages) {}
  void on_message(std::string_view message) override { messages_->emplace_back(message); }
  void on_half_close() override {}

 private:
  std::vector<std::string>* messages_;
};

std::vector<std::string> grpc_messages(const Pieces& pieces) {
  const Loop loop(Loop::Time::simulated);
  Event wake;
  net::GrpcCall::Link link{.wake = &wake};
  std::vector<std::string> messages;
  net::GrpcCall call(link);
  call.start(std::make_unique<Collector>(messages));
  for (const std::string_view piece : pieces) call.receive(piece);
  call.half_close();
  return messages;
}

void ext_proc(std::string_view input) {
  const auto message = picker::read_message(input);
  if (!message) return;
  std::vector<net::Header> headers;
  std::ignore = picker::read_headers(message->content, headers);
  std::ignore = picker::read_subset(message->subset);
}

void inference_request(std::string_view input) {
  routing::JsonReader reader(input);
  reader.skip_value();
  const bool is_json = reader.finish().has_value();
  boost::system::error_code error;
  std::ignore = boost::json::parse(input, error);
  expect(is_json || error.failed(), "all that Boost takes for JSON is JSON");
  for (const char* path : {"/v1/chat/completions", "/v1/completions", "/v1/responses"}) {
    const auto request = routing::parse_request(*routing::api_for(path), input);
    if (!request) continue;
    expect(is_json, "a request is JSON");
    const auto written =
        input.substr(request->model_begin, request->model_end - request->model_begin);
    const auto model = boost::json::parse(written, error);
    expect(error.failed() || model.as_string() == request->model, "its model is where it says");
  }
  std::ignore = discovery::read_given_tokens(input);
  std::ignore = agents::llama::read_inference_body(input);
}

auto scanned(const Pieces& pieces, bool event_stream) {
  routing::ResponseScanner scanner({.event_stream = event_stream, .rename_to = "alias"});
  std::string sent;
  for (const std::string_view piece : pieces) sent += scanner.feed(piece);
  sent += scanner.feed("", true);
  return std::tuple(sent, scanner.usage());
}

void inference_answer(std::string_view input) {
  for (const bool is_stream : {false, true})
    expect(scanned({input}, is_stream) == scanned(pieces_of(input), is_stream),
           "cuts change nothing");
  replay::AnswerReader reader;
  for (const std::string_view piece : pieces_of(input)) {
    if (!reader.read(piece)) break;
  }
}

void metrics_page(std::string_view input) {
  if (const auto load = engine::Dialect::common()->read(input))
    expect(load->cache_use >= 0 && load->cache_use <= 1, "the cache's use is a share");
  std::ignore = engine::parse_activity(input);
  std::ignore = agents::llama::with_amounts_added(input, agents::llama::counters_in(input));
}

void model_list(std::string_view input) {
  std::ignore = engine::parse_models(input);
  std::ignore = engine::parse_inventory(input);
}

std::vector<std::string> watch_events(const Pieces& pieces) {
  kube::ObjectSplitter splitter;
  std::vector<std::string> objects;
  for (const std::string_view piece : pieces) {
    splitter.feed(piece);
    auto next = splitter.next();
    for (; next && *next; next = splitter.next()) objects.emplace_back(next->value_or(""));
    if (!next) break;
  }
  return objects;
}

void dual_pod_replies(std::string_view input) {
  std::ignore = actuation::parse_gpus(input, 8);
  std::ignore = actuation::parse_memory_use(input);
  std::ignore = actuation::parse_listing(input, {}, {});
  actuation::Instances instances;
  std::ignore = actuation::apply_event(input, instances, {});
}

void launcher_request(std::string_view input) {
  if (const auto config = agents::launcher::Config::parse(input)) std::ignore = config->words();
  std::ignore = agents::launcher::ByteRange::parse(input);
}

}  // namespace

std::vector<Target> wire_targets() {
  return {
      {"http-head",
       http_head,
       {"POST /v1/completions?a=%41 HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nPrefer: "
        "if-available"
        "\r\nX-Slo-Ttft-Ms: 1e3\r\n"
        "traceparent: 00-0123456789abcdef0123456789abcdef-0123456789abcdef-01\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close, a\r\n\r\n"}},
      {"chunked",
       whole_or_cut(unchunked),
       {"5;a=b\r\nhello\r\nA\r\n0123456789\r\n0\r\nX: y\r\n\r\n"}},
      {"grpc-frames",
       whole_or_cut(grpc_messages),
       {from_hex("000000000361626300000000000000000001ff")}},
      {"ext-proc",
       ext_proc,
       {from_hex("121e0a1a0a180a053a706174681a0f2f76312f636f6d706c6574696f6e731801"),
        from_hex(
            "22110a0d7b226d6f64656c223a226d227d100142520a500a14656e766f792e6c622e7375627365745f68"
            "696e7412380a360a25782d676174657761792d64657374696e6174696f6e2d656e64706f696e742d7375"
            "62736574120d1a0b31302e302e302e313a3830")}},
      {"inference-request",
       inference_request,
       {R"({"model":"m\u00e9","stream":true,"messages":[{"role":"user","content":[{"type":"text",)"
        R"("text":"a\n\ud83d\ude00"}]}],"tools":[{"a":-1.5e3}],"cache_salt":"s"})",
        R"({"prompt":[[1,2],[3]],"model":"m"})",
        R"({"input":"a","instructions":null,"model":"m"})"}},
      {"inference-answer",
       inference_answer,
       {R"({"model":"m","usage":{"prompt_tokens":3,"prompt_tokens_details":{"cached_tokens":1}}})",
        "event: a\r\ndata: {\"message\":{\"model\":\"m\",\"usage\":{\"input_tokens\":2}}}\n\n"
        "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\ndata: [DONE]\n\n"}},
      {"metrics-page",
       metrics_page,
       {"# TYPE a gauge\nvllm:num_requests_running{engine=\"0\"} 2.0\nvllm:num_requests_waiting 1\n"
        "vllm:kv_cache_usage_perc "
        "0.5\nvllm:cache_config_info{block_size=\"16\",num_gpu_blocks=\"9\"} 1\n"
        "vllm:lora_requests_info{max_lora=\"2\",running_lora_adapters=\"a,b\"} 1.7e9\n"
        "vllm:request_success_total 4\n",
        "llamacpp:requests_processing 1\nllamacpp:requests_deferred 0\nllamacpp:n_decode_total "
        "7\n"}},
      {"model-list",
       model_list,
       {R"({"data":[{"id":"m","root":"/m","max_model_len":9,"owned_by":"vllm"},{"id":"a","parent":"m"}]})"}},
      {"router-figures",
       survives(routing::parse_figures),
       {R"({"version":1,"router":"r","models":{"a::b":[9,1,500,20,3,6]}})"}},
      {"rendered-tokens",
       survives(discovery::read_rendered_tokens),
       {R"([{"token_ids":[1,2,3]}])"}},
      {"kv-events",
       survives(discovery::decode_kv_batch),
       {from_hex(
            "93cb3ff80000000000009397ab426c6f636b53746f726564920102c0940506070802c0a347505592ac42"
            "6c6f636b52656d6f766564910191b0416c6c426c6f636b73436c656172656400"),
        from_hex(
            "92cb3ff80000000000009187a474797065ab426c6f636b53746f726564ac626c6f636b5f686173686573"
            "91c4083132333435363738b1706172656e745f626c6f636b5f6861736807a9746f6b656e5f6964739201"
            "02aa626c6f636b5f73697a6502a96c6f72615f6e616d65a161aa65787472615f6b6579739191a173")}},
      {"watch-stream",
       whole_or_cut(watch_events),
       {"{\"type\":\"A\\\"}\",\"object\":{\"a\":[{}]}}\n{}"}},
      {"dual-pod-replies",
       dual_pod_replies,
       {R"(["GPU-0","GPU-1"])", R"({"GPU-0":1024})",
        R"({"revision":3,"instances":[{"instance_id":"i","status":"running","revision":2}]})",
        R"({"type":"CREATED","object":{"instance_id":"i","status":"running","revision":4}})"}},
      {"launcher-request",
       launcher_request,
       {R"({"options":"--model m --port 1","gpu_uuids":["GPU-0"],"env_vars":{"A":"b"}})",
        "bytes=1-9"}},
      {"bucket-listing",
       survives(artifacts::BucketPage::parse),
       {"<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>t"
        "</NextContinuationToken><Contents><Key>a&amp;&#x41;</Key><Size>3</Size><ETag>e</ETag>"
        "</Contents></ListBucketResult>"}},
      {"registry-challenge",
       survives(driver::Challenge::parse),
       {R"(Bearer realm="https://a/t",scope="a,\"b")"}},
  };
}

}  // namespace drover::fuzz
