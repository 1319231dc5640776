#include "net/protobuf.h"

namespace drover::net {
namespace {

bool take_varint(std::string_view& input, std::uint64_t& value) {
  value = 0;
  for (unsigned shift = 0; shift < 64 && !input.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(input.front());
    input.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

bool take_bytes(std::string_view& input, std::uint64_t count, std::string_view& bytes) {
  if (count > input.size()) return false;
  bytes = input.substr(0, count);
  input.remove_prefix(count);
  return true;
}

}  // namespace

bool ProtoReader::take_field(std::string_view& message, ProtoField& field) {
  field = {};
  if (!take_varint(message, field.tag) || field.tag < varint_tag(1)) return false;
  std::uint64_t length = 0;
  switch (field.tag & 7U) {
    case 0:
      return take_varint(message, field.integer);
    case 1:
      return take_bytes(message, 8, field.bytes);
    case 2:
      return take_varint(message, length) && take_bytes(message, length, field.bytes);
    case 5:
      return take_bytes(message, 4, field.bytes);
    default:  // Groups, which proto3 lacks.
      return false;
  }
}

std::string_view ProtoReader::bytes_of(std::string_view message, std::uint32_t number) {
  std::string_view found;
  each_field(message, [&](const ProtoField& field) {
    if (field.tag == bytes_tag(number)) found = field.bytes;
  });
  return found;
}

std::string_view ProtoReader::map_value(std::string_view message, std::uint32_t number,
                                        std::string_view key) {
  std::string_view found;
  each_field(message, [&](const ProtoField& entry) {
    if (entry.tag == bytes_tag(number) && bytes_of(entry.bytes, 1) == key)
      found = bytes_of(entry.bytes, 2);
  });
  return found;
}

void ProtoWriter::set_length(std::size_t start) {
  std::size_t length = out_->size() - start;
  char* next = out_->data() + start - padded_size;
  for (std::size_t i = 1; i < padded_size; ++i, length >>= 7U)
    *next++ = static_cast<char>(length | 0x80U);
  *next = static_cast<char>(length);
}

}  // namespace drover::net
