#include "kube/codec_scalars.h"

#include <limits>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "kube/codec.h"

namespace drover::kube {
namespace {

Result<bool> read_bool(const json::value& from) {
  if (!from.is_bool()) return wrong_type("true or false", from);
  return from.get_bool();
}

template <class T>
Result<T> read_integer(const json::value& from) {
  if (!from.is_number()) return wrong_type("an integer", from);
  boost::system::error_code inexact;
  const T number = from.to_number<T>(inexact);
  if (!inexact) return number;
  return fail(Cause::malformed, "expected an integer of {} bits", sizeof(T) * 8);
}

Result<double> read_double(const json::value& from) {
  if (!from.is_number()) return wrong_type("a number", from);
  return from.to_number<double>();
}

Result<std::string> read_string(const json::value& from) {
  if (!from.is_string()) return wrong_type("a string", from);
  return std::string(from.get_string());
}

// The parser's own message is not used, since it repeats the text.
template <class T>
Result<T> read_parsed(const json::value& from, Result<T> (*parse)(std::string_view),
                      std::string_view expected) {
  if (!from.is_string()) return wrong_type(expected, from);
  auto parsed = parse(from.get_string());
  if (parsed) return parsed;
  const bool too_large = parsed.error().cause == Cause::too_large;
  return fail(parsed.error().cause, "{} {}", too_large ? "too large for" : "expected", expected);
}

Result<Bytes> read_bytes(const json::value& from) {
  auto content = read_parsed(from, base64_decode, "base64");
  if (!content) return Failure(content.error());
  return Bytes{std::move(*content)};
}

Result<IntOrString> read_int_or_string(const json::value& from) {
  if (from.is_string()) return std::string(from.get_string());
  if (from.is_number()) return read_integer<std::int32_t>(from);
  return wrong_type("an integer or a string", from);
}

// The API server stores larger amounts than we hold, and one must not make its object unreadable.
Result<Quantity> parse_saturating(std::string_view text) {
  auto amount = Quantity::parse(text);
  if (amount || amount.error().cause != Cause::too_large) return amount;
  return Quantity(std::numeric_limits<std::int64_t>::max()) * (text.starts_with('-') ? -1 : 1);
}

Result<Quantity> read_quantity(const json::value& from) {
  if (from.is_double()) return parse_saturating(fmt::format("{}", from.get_double()));
  if (from.is_number()) return parse_saturating(json::serialize(from));
  return read_parsed(from, parse_saturating, "a quantity such as 500m or 1.5Gi");
}

Result<Duration> read_duration(const json::value& from) {
  return read_parsed(from, parse_duration, "a duration such as 30s or 1h30m");
}

Result<WallTime> read_time(const json::value& from) {
  return read_parsed(from, parse_timestamp, "a time such as 2006-01-02T15:04:05Z");
}

Result<MicroTime> read_micro_time(const json::value& from) {
  const auto time = read_time(from);
  if (!time) return Failure(time.error());
  return MicroTime{*time};
}

Result<json::value> read_any(const json::value& from) { return from; }

Result<json::object> read_object(const json::value& from) {
  if (!from.is_object()) return wrong_type("an object", from);
  return from.get_object();
}

template <class T>
json::value written(const T& value) {
  return json::value(value);
}
json::value written(const Bytes& value) { return json::string(base64_encode(value.content)); }
json::value written(const Quantity& value) { return json::string(value.text()); }
json::value written(const WallTime& value) { return json::string(format_timestamp(value)); }
json::value written(const MicroTime& value) {
  return json::string(format_timestamp(value.time, 6));
}
json::value written(const IntOrString& value) {
  return std::visit([](const auto& held) { return json::value(held); }, value);
}
json::value written(const Duration& value) {
  if (value % 1s == 0s) return json::string(fmt::format("{}s", value / 1s));
  if (value % 1ms == 0s) return json::string(fmt::format("{}ms", value / 1ms));
  return json::string(fmt::format("{}ns", value / 1ns));
}

const Codec& make_scalar(std::string_view schema, decltype(Codec::read) read,
                         decltype(Codec::write) write) {
  Codec& codec = detail::new_codec();
  codec.shape = Codec::Shape::scalar;
  codec.schema.keywords = json::parse(schema).as_object();
  codec.read = read;
  codec.write = write;
  return codec;
}

template <class T, Result<T> (*read)(const json::value&)>
const Codec& scalar(std::string_view schema) {
  static const Codec& codec = make_scalar(
      schema,
      [](const json::value& from, void* to) -> Result<> {
        Result<T> value = read(from);
        if (!value) return Failure(std::move(value).error());
        *static_cast<T*>(to) = std::move(*value);
        return {};
      },
      [](const void* from) { return written(*static_cast<const T*>(from)); });
  return codec;
}

}  // namespace

Failure wrong_type(std::string_view expected, const json::value& found) {
  const std::string_view type = found.is_object()   ? "an object"
                                : found.is_array()  ? "a list"
                                : found.is_string() ? "a string"
                                : found.is_bool()   ? "a boolean"
                                                    : "a number";
  return fail(Cause::malformed, "expected {}, found {}", expected, type);
}

template <>
const Codec& codec_of<bool>() {
  return scalar<bool, read_bool>(R"({"type": "boolean"})");
}
template <>
const Codec& codec_of<std::int32_t>() {
  return scalar<std::int32_t, read_integer>(R"({"type": "integer", "format": "int32"})");
}
template <>
const Codec& codec_of<std::int64_t>() {
  return scalar<std::int64_t, read_integer>(R"({"type": "integer", "format": "int64"})");
}
template <>
const Codec& codec_of<double>() {
  return scalar<double, read_double>(R"({"type": "number"})");
}
template <>
const Codec& codec_of<std::string>() {
  return scalar<std::string, read_string>(R"({"type": "string"})");
}
template <>
const Codec& codec_of<Bytes>() {
  return scalar<Bytes, read_bytes>(R"({"type": "string", "format": "byte"})");
}
template <>
const Codec& codec_of<IntOrString>() {
  return scalar<IntOrString, read_int_or_string>(R"({"x-kubernetes-int-or-string": true})");
}
template <>
const Codec& codec_of<Quantity>() {
  return scalar<Quantity, read_quantity>(R"({"x-kubernetes-int-or-string": true,
      "pattern": "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]+)?$"})");
}
template <>
const Codec& codec_of<Duration>() {
  return scalar<Duration, read_duration>(R"json({"type": "string",
      "pattern": "^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h))+)$"})json");
}
template <>
const Codec& codec_of<WallTime>() {
  return scalar<WallTime, read_time>(R"({"type": "string", "format": "date-time"})");
}
template <>
const Codec& codec_of<MicroTime>() {
  return scalar<MicroTime, read_micro_time>(R"({"type": "string", "format": "date-time"})");
}
template <>
const Codec& codec_of<json::value>() {
  return scalar<json::value, read_any>(R"({"x-kubernetes-preserve-unknown-fields": true})");
}
template <>
const Codec& codec_of<json::object>() {
  return scalar<json::object, read_object>(
      R"({"type": "object", "x-kubernetes-preserve-unknown-fields": true})");
}

}  // namespace drover::kube
