#include "agents/dataset/text.h"

#include <algorithm>
#include <memory>
#include <ranges>

#include <simdjson.h>
#define ZLIB_CONST
#include <zlib.h>

#include "agents/dataset/dataset.h"
#include "base/text.h"

namespace drover::dataset {
namespace {

constexpr int gzip_window = 16 + MAX_WBITS;

void give_input(z_stream& stream, std::string_view bytes) {
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
}

void give_room(z_stream& stream, std::string& out, std::size_t bytes) {
  out.resize(out.size() + bytes);
  stream.next_out = reinterpret_cast<Bytef*>(&out[out.size() - bytes]);
  stream.avail_out = static_cast<uInt>(bytes);
}

Result<std::string> gunzip(std::string_view bytes) {
  z_stream stream{};
  if (inflateInit2(&stream, gzip_window) != Z_OK) return fail("zlib cannot start");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ending(&stream, inflateEnd);
  give_input(stream, bytes);
  std::string out;
  for (int status = Z_OK; status != Z_STREAM_END || stream.avail_in > 0;) {
    if (status == Z_STREAM_END) inflateReset(&stream);  // Another member follows.
    give_room(stream, out, 256U << 10U);
    status = inflate(&stream, Z_NO_FLUSH);
    out.resize(out.size() - stream.avail_out);
    if (status != Z_OK && status != Z_STREAM_END) return fail("its gzip is damaged or cut short");
    if (out.size() > most_bytes)
      return fail(Cause::too_large, "it unpacks to more than {} MiB", most_bytes >> 20U);
  }
  return out;
}

void append_utf8(std::string& out, std::uint32_t point) {
  const unsigned more = static_cast<unsigned>(point >= 0x80) +
                        static_cast<unsigned>(point >= 0x800) +
                        static_cast<unsigned>(point >= 0x10000);
  constexpr std::array<std::uint32_t, 4> leads{0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(leads.at(more) | (point >> (6 * more)));
  for (unsigned left = more; left > 0; --left)
    out += static_cast<char>(0x80U | ((point >> (6 * (left - 1))) & 0x3FU));
}

// Not iconv, whose modules the image may lack. What is malformed stays so, for the caller to find.
std::string from_utf16(std::string_view bytes) {
  const std::size_t high = bytes.front() == '\xFE' ? 0 : 1;
  const auto unit = [&](std::size_t at) -> std::uint32_t {
    if (at + 1 >= bytes.size()) return 0;
    return (static_cast<unsigned char>(bytes[at + high]) * 256U) +
           static_cast<unsigned char>(bytes[at + 1 - high]);
  };
  std::string out;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    std::uint32_t point = unit(at);
    if ((point & 0xFC00U) == 0xD800 && (unit(at + 2) & 0xFC00U) == 0xDC00) {
      at += 2;
      point = 0x10000 + ((point & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    append_utf8(out, point);
  }
  return out;
}

std::string with_plain_newlines(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) out += text[at] == '\r' ? '\n' : text[at];
  }
  return out;
}

// What is copied from a chat comes between two lines of backticks. Their newlines stay.
void drop_code_fence(std::string& text) {
  const std::string_view content = trim(text);
  if (!content.starts_with("```") || !content.ends_with("\n```")) return;
  text.erase(text.rfind("```"));
  const std::size_t start = text.find("```");
  text.erase(start, text.find('\n', start) - start);
}

}  // namespace

Result<std::string> text_of(std::string_view bytes) {
  if (bytes.size() > most_bytes)
    return fail(Cause::too_large, "it is larger than {} MiB", most_bytes >> 20U);
  auto raw = bytes.starts_with("\x1F\x8B") ? gunzip(bytes) : std::string(bytes);
  if (!raw) return raw;
  if (raw->starts_with("PK\x03\x04") || raw->starts_with("\xD0\xCF\x11\xE0"))
    return fail("it is a workbook or an archive: save the sheet as CSV UTF-8");
  if (raw->starts_with("\xFF\xFE") || raw->starts_with("\xFE\xFF")) *raw = from_utf16(*raw);
  std::string text = with_plain_newlines(without_bom(*raw));
  drop_code_fence(text);
  int number = 0;
  for (const auto range : std::views::split(text, '\n')) {
    const std::string_view line(range);
    ++number;
    if (line.contains('\0'))
      return fail("line {}: it has a zero byte, so save the file as UTF-8 text", number);
    if (!simdjson::validate_utf8(line))
      return fail("line {}: it is not UTF-8 text, so save the file as UTF-8", number);
  }
  return text;
}

std::string gzip(std::string_view bytes) {
  z_stream stream{};
  ensure(deflateInit2(&stream, 6, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) == Z_OK,
         "zlib starts");
  std::string out;
  give_input(stream, bytes);
  give_room(stream, out, deflateBound(&stream, bytes.size()));
  ensure(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib keeps to its bound");
  out.resize(out.size() - stream.avail_out);
  deflateEnd(&stream);
  return out;
}

}  // namespace drover::dataset
