#include "picker/messages.h"

#include "base/text.h"
#include "net/protobuf.h"

namespace drover::picker {
namespace {

using net::bytes_tag;
using net::ProtoField;
using net::ProtoReader;
using net::varint_tag;

constexpr std::size_t most_headers = 4096;
constexpr std::size_t most_subset_entries = 65536;

// The kinds of google.protobuf.Value.
constexpr std::uint32_t string_value = 3;
constexpr std::uint32_t list_value = 6;

void read_content(ProtoReader& reader, std::string_view bytes, Message& message) {
  const bool is_body = message.part == Part::request_body || message.part == Part::response_body;
  const std::uint64_t end_tag = varint_tag(is_body ? 2 : 3);
  reader.each_field(bytes, [&](const ProtoField& field) {
    if (field.tag == bytes_tag(1)) message.content = field.bytes;
    if (field.tag == end_tag) message.end_of_stream = field.integer != 0;
  });
}

// Nothing if a mode is one that we do not know.
std::optional<BodyModes> read_modes(ProtoReader& reader, std::string_view bytes) {
  std::uint64_t request = 0;
  std::uint64_t response = 0;
  reader.each_field(bytes, [&](const ProtoField& field) {
    if (field.tag == varint_tag(1)) request = field.integer;
    if (field.tag == varint_tag(2)) response = field.integer;
  });
  if (std::max(request, response) > std::to_underlying(BodyMode::full_duplex)) return std::nullopt;
  return BodyModes{static_cast<BodyMode>(request), static_cast<BodyMode>(response)};
}

void read_metadata(ProtoReader& reader, std::string_view bytes, Message& message) {
  const auto value = [&](std::string_view space, std::string_view key) {
    return reader.map_value(reader.map_value(bytes, 1, space), 1, key);
  };
  if (message.part == Part::response_headers) {
    message.served_by = reader.bytes_of(
        value(balancer_namespace, "x-gateway-destination-endpoint-served"), string_value);
  } else if (message.part != Part::response_body) {
    message.subset = value("envoy.lb.subset_hint", "x-gateway-destination-endpoint-subset");
  }
}

}  // namespace

Result<Message> read_message(std::string_view bytes) {
  ProtoReader reader;
  Message message;
  std::optional<std::string_view> part;
  std::optional<std::string_view> config;
  std::string_view metadata;
  reader.each_field(bytes, [&](const ProtoField& field) {
    const auto number = static_cast<std::uint32_t>(field.tag >> 3U);
    if (number >= 2 && number <= 7 && field.tag == bytes_tag(number)) {
      message.part = static_cast<Part>(number - 1);
      part = field.bytes;
    }
    if (field.tag == bytes_tag(8)) metadata = field.bytes;
    if (field.tag == varint_tag(10)) message.observed_only = field.integer != 0;
    if (field.tag == bytes_tag(11)) config = field.bytes;
  });
  if (part) read_content(reader, *part, message);
  if (config) message.modes = read_modes(reader, *config);
  if (!metadata.empty()) read_metadata(reader, metadata, message);
  if (!reader.ok()) return fail(Cause::malformed, "a message is not a valid ProcessingRequest");
  if (!part) return fail(Cause::malformed, "a message holds no headers, body or trailers");
  if (config && !message.modes) return fail("protocol_config names a body mode that is unknown");
  return message;
}

Result<> read_headers(std::string_view content, std::vector<net::Header>& headers) {
  ProtoReader reader;
  headers.clear();
  reader.each_field(content, [&](const ProtoField& entry) {
    if (entry.tag != bytes_tag(1) || headers.size() > most_headers) return;
    net::Header& header = headers.emplace_back();
    std::string_view raw;
    reader.each_field(entry.bytes, [&](const ProtoField& field) {
      if (field.tag == bytes_tag(1)) header.name = field.bytes;
      if (field.tag == bytes_tag(2)) header.value = field.bytes;
      if (field.tag == bytes_tag(3)) raw = field.bytes;
    });
    if (!raw.empty()) header.value = raw;
  });
  if (!reader.ok()) return fail(Cause::malformed, "a message's headers are not a valid HeaderMap");
  if (headers.size() > most_headers)
    return fail(Cause::too_large, "a message has more than {} headers", most_headers);
  return {};
}

std::optional<std::vector<std::string_view>> read_subset(std::string_view hint) {
  ProtoReader reader;
  std::optional<std::vector<std::string_view>> subset;
  reader.each_field(hint, [&](const ProtoField& value) {
    if (value.tag == bytes_tag(string_value)) subset = split(value.bytes, ',');
    if (value.tag != bytes_tag(list_value)) return;
    subset.emplace();
    reader.each_field(value.bytes, [&](const ProtoField& item) {
      if (item.tag == bytes_tag(1))
        subset->push_back(trim(reader.bytes_of(item.bytes, string_value)));
    });
  });
  if (!reader.ok()) subset.emplace();  // A restriction that cannot be read allows nothing.
  if (subset && subset->size() > most_subset_entries) {
    subset->resize(most_subset_entries);
    subset->shrink_to_fit();
  }
  return subset;
}

}  // namespace drover::picker
