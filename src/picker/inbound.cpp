#include "picker/inbound.h"

#include "base/text.h"

namespace drover::picker {
namespace {

constexpr std::size_t usual_header_count = 24;
constexpr std::size_t most_room_on_trust = 1U << 20U;

bool keep(net::Body& store, std::string_view bytes) {
  std::ranges::copy(bytes, store.room(bytes.size()).begin());
  return store.commit(bytes.size());
}

}  // namespace

std::expected<void, Refusal> Inbound::add(const Message& message, net::Body& carrier) {
  bool kept = true;
  if (message.part == Part::request_headers) {
    kept = keep(header_bytes_, message.content);
  } else if (message.part == Part::request_body) {
    if (body_.size() + message.content.size() > max_body_) {
      return std::unexpected(
          Refusal::bad_request(fmt::format("the body is larger than {} bytes", max_body_), 413));
    }
    kept = add_to_body(message, carrier);
  }
  if (kept && !message.subset.empty()) {
    subset_.clear();
    kept = keep(subset_, message.subset);
  }
  if (kept) return {};
  return std::unexpected(Refusal::unavailable("too many bytes of requests are buffered"));
}

bool Inbound::add_to_body(const Message& message, net::Body& carrier) {
  if (body_.size() == 0 && message.end_of_stream && carrier.size() > 0) {
    body_.swap(carrier);
    body_text_ = message.content;
    return true;
  }
  if (body_.size() == 0 && !message.end_of_stream) {
    const auto announced = parse_number<std::size_t>(header("content-length"));
    body_.room(std::min(announced.value_or(0), most_room_on_trust));
  }
  const bool kept = keep(body_, message.content);
  body_text_ = body_.text();
  return kept;
}

Result<> Inbound::read_headers() {
  headers_.reserve(usual_header_count);
  return picker::read_headers(header_bytes_.text(), headers_);
}

std::string_view Inbound::path() const {
  for (const std::string_view name : {":path", "x-original-path", "x-forwarded-path"}) {
    if (const std::string_view target = header(name); !target.empty())
      return target.substr(0, target.find('?'));
  }
  return "/v1/completions";
}

}  // namespace drover::picker
