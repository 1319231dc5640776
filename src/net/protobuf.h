#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

// The wire format of Protocol Buffers, read in place and written without a schema.
namespace drover::net {

// A field's number and wire type together, so that a `switch` skips a field of the wrong type as it
// does an unknown one.
constexpr std::uint64_t varint_tag(std::uint32_t number) { return std::uint64_t{number} << 3U; }
constexpr std::uint64_t fixed64_tag(std::uint32_t number) { return varint_tag(number) | 1U; }
constexpr std::uint64_t bytes_tag(std::uint32_t number) { return varint_tag(number) | 2U; }

struct ProtoField {
  std::uint64_t tag = 0;
  std::uint64_t integer = 0;  // Of a varint.
  std::string_view bytes;     // Of a string, a nested message or a number of fixed size.
};

// Remembers whether anything that it read was malformed, so that callers check once, at the end.
class ProtoReader {
 public:
  template <class Visit>
  void each_field(std::string_view message, const Visit& visit) {
    for (ProtoField field; ok_ && !message.empty();) {
      ok_ = take_field(message, field);
      if (ok_) visit(field);
    }
  }

  // The last string or message of that number; empty if there is none.
  std::string_view bytes_of(std::string_view message, std::uint32_t number);

  // The value under `key` in the map field of that number; empty if there is none.
  std::string_view map_value(std::string_view message, std::uint32_t number, std::string_view key);

  bool ok() const { return ok_; }

 private:
  static bool take_field(std::string_view& message, ProtoField& field);

  bool ok_ = true;
};

// Appends fields to a string.
class ProtoWriter {
 public:
  explicit ProtoWriter(std::string& out) : out_(&out) {}

  void integer(std::uint32_t number, std::uint64_t value) {
    varint(varint_tag(number));
    varint(value);
  }

  void real(std::uint32_t number, double value) {
    static_assert(std::endian::native == std::endian::little);
    varint(fixed64_tag(number));
    const auto image = std::bit_cast<std::array<char, sizeof value>>(value);
    out_->append(image.data(), image.size());
  }

  void bytes(std::uint32_t number, std::string_view value) {
    varint(bytes_tag(number));
    varint(value.size());
    out_->append(value);
  }

  // `fill` writes the nested message's fields. Its length is padded to five bytes, as the format
  // allows, so that nothing has to be measured first or moved afterwards.
  template <class Fill>
  void message(std::uint32_t number, const Fill& fill) {
    varint(bytes_tag(number));
    out_->append(padded_size, '\0');
    const std::size_t start = out_->size();
    fill();
    set_length(start);
  }

  // Within `message`, this makes a string field out of pieces.
  void raw(std::string_view bytes) { out_->append(bytes); }

 private:
  static constexpr std::size_t padded_size = 5;

  void varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) out_->push_back(static_cast<char>(value | 0x80U));
    out_->push_back(static_cast<char>(value));
  }
  void set_length(std::size_t start);

  std::string* out_;
};

}  // namespace drover::net
