#include "net/protobuf.h"

#include "tests/support/check.h"

namespace drover::net {
namespace {

using namespace std::string_view_literals;

bool is_valid(std::string_view message) {
  ProtoReader reader;
  reader.each_field(message, [](const ProtoField&) {});
  return reader.ok();
}

// Reads every string as a message too, and checks that no view leaves the input.
void descend(ProtoReader& reader, std::string_view message) {
  reader.each_field(message, [&](const ProtoField& field) {
    if (field.bytes.empty()) return;
    RC_ASSERT(field.bytes.begin() > message.begin() && field.bytes.end() <= message.end());
    ProtoReader inner;
    descend(inner, field.bytes);
  });
}

TEST(Protobuf, WritesTheWireFormat) {
  std::string bytes;
  ProtoWriter out(bytes);
  out.integer(1, 150);
  out.bytes(16, "hi");
  out.real(2, 1.0);
  out.message(3, [&] { out.integer(1, 1); });
  EXPECT_EQ(bytes,
            "\x08\x96\x01\x82\x01\x02hi\x11\0\0\0\0\0\0\xf0\x3f\x1a\x82\x80\x80\x80\0\x08\x01"sv);
}

TEST(Protobuf, RefusesWhatIsCutShortOrUnknown) {
  for (const std::string_view message :
       {"\x08"sv, "\x08\x80"sv, "\x0a\x02x"sv, "\x09\1\2\3"sv, "\x0d\1"sv, "\0\0"sv, "\x0b\x0c"sv,
        "\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"sv,
        "\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"sv}) {
    EXPECT_FALSE(is_valid(message)) << testing::PrintToString(message);
  }
}

RC_GTEST_PROP(Protobuf, ReadsWhatItWrites,
              (std::uint64_t number, const std::map<std::string, std::string>& map)) {
  std::string bytes;
  ProtoWriter out(bytes);
  out.integer(7, number);
  for (const auto& entry : map) {
    out.message(1, [&] {
      out.bytes(1, entry.first);
      out.bytes(2, entry.second);
    });
  }
  ProtoReader reader;
  for (const auto& [key, value] : map)
    RC_ASSERT(std::string(reader.map_value(bytes, 1, key)) == value);
  std::optional<std::uint64_t> read;
  reader.each_field(bytes, [&](const ProtoField& field) {
    if (field.tag == varint_tag(7)) read = field.integer;
  });
  RC_ASSERT(reader.ok() && read == number);
}

RC_GTEST_PROP(Protobuf, NeverReadsOutsideItsInput, ()) {
  const auto byte = rc::gen::oneOf(rc::gen::arbitrary<char>(), rc::gen::inRange<char>(0, 20));
  const auto noise = *rc::gen::container<std::vector<char>>(byte);
  ProtoReader reader;
  descend(reader, {noise.data(), noise.size()});
}

}  // namespace
}  // namespace drover::net
