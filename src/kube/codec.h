#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include <boost/describe.hpp>
#include <boost/json/value.hpp>
#include <boost/mp11/algorithm.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/quantity.h"
#include "kube/labels.h"

// Plain structs to and from JSON. A struct lists its members with BOOST_DESCRIBE_STRUCT, and
// `node_name` becomes "nodeName". Odd names, and what a CRD should check, go in `describe`:
//
//   struct PodStatus {
//     std::string pod_ip;
//     static void describe(kube::Fields<PodStatus>& field) {
//       field(&PodStatus::pod_ip).named("podIP");
//     }
//   };
//   BOOST_DESCRIBE_STRUCT(PodStatus, (), (pod_ip))
//
// Members may be the scalars below, described structs and enums (`fail_open` is "FailOpen"), and
// optionals, vectors and string-keyed maps of those. A base's members are inlined.
//
// Decoding ignores unknown fields, and leaves a member as it is for an absent or null one. Encoding
// leaves out unset optionals and empty strings, lists, maps and structs; numbers and booleans are
// always written, so one that may be unset is an optional.
//
// The templates here only build tables. One interpreter, in codec.cpp, walks them.
namespace drover::kube {

namespace json = boost::json;

using IntOrString = std::variant<std::int32_t, std::string>;

// Base64 in JSON.
struct Bytes {
  std::string content;
  bool operator==(const Bytes&) const = default;
};

// Written with six fractional digits, where a WallTime has none.
struct MicroTime {
  WallTime time;
  bool operator==(const MicroTime&) const = default;
};

struct Codec;
using CodecOf = const Codec& (*)();

// What a CRD says of one value. On a list, a map or an optional, `range`, `length`, `pattern` and
// `one_of` apply to the values inside.
class Schema {
 public:
  Schema& doc(std::string_view description);
  Schema& range(std::int64_t least, std::optional<std::int64_t> most = std::nullopt);
  Schema& length(std::size_t least, std::size_t most);
  Schema& pattern(std::string_view regex);
  Schema& one_of(std::initializer_list<std::string_view> values);
  Schema& size(std::size_t least, std::size_t most);  // Of a list or a map.
  Schema& atomic();                                   // An apply replaces it whole.
  Schema& unique();                                   // A list that is a set.
  Schema& keyed_by(std::initializer_list<std::string_view> keys);
  Schema& rule(std::string_view cel, std::string_view message);

  // These three also steer the codec. Required and defaulted members are written even if empty.
  Schema& named(std::string_view json_name);
  Schema& required();
  Schema& defaulted();  // To the member's initializer.

  Schema& omit_zero();  // For a member in which 0 or false means unset.

  std::string name;
  bool is_required = false;
  bool is_defaulted = false;
  bool omits_zero = false;
  json::object keywords;
  json::object leaf_keywords;
};

struct Field {
  Schema schema;
  std::size_t offset = 0;
  CodecOf codec = nullptr;
  const void* initial = nullptr;  // The member in a default-made struct.
};

// How one C++ type maps to JSON.
struct Codec {
  enum class Shape : std::uint8_t { scalar, enumeration, optional, list, map, record };
  using Visit = void (*)(void* context, std::string_view key, const void* element);

  Shape shape = Shape::record;
  Schema schema;

  Result<> (*read)(const json::value& from, void* to) = nullptr;
  json::value (*write)(const void* from) = nullptr;

  std::vector<std::pair<std::string, std::int64_t>> enumerators;
  std::optional<std::int64_t> unknown;  // For other names, if the enum has `misspelled`.
  std::int64_t (*get)(const void* from) = nullptr;
  void (*set)(void* to, std::int64_t value) = nullptr;

  CodecOf element = nullptr;
  void (*clear)(void* container, std::size_t room) = nullptr;
  void* (*add)(void* container, std::string_view key) = nullptr;
  void (*finish)(void* container) = nullptr;  // If set, called once a map is filled.
  void (*each)(const void* container, void* context, Visit visit) = nullptr;

  std::vector<Field> fields;

  void add_enumerator(const char* name, std::int64_t value);
  void add_field(const char* name, const void* record, const void* member, CodecOf codec);
  void add_base(const void* record, const void* base, const Codec& codec);
  Schema& field_at(const void* record, const void* member);
};

// What a struct's `describe` is handed.
template <class T>
class Fields {
 public:
  Fields(Codec& codec, const T& initial) : codec_(&codec), initial_(&initial) {}

  template <class Member, class Owner>
  Schema& operator()(Member Owner::* member, std::string_view description = {}) {
    return codec_->field_at(initial_, &(initial_->*member)).doc(description);
  }

  // The struct as a whole, for rules that span members.
  Schema& whole() { return codec_->schema; }

 private:
  Codec* codec_;
  const T* initial_;
};

// A kind that many files use has `extern template const Codec& codec_of<Kind>();` in its header.
template <class T>
const Codec& codec_of();

// clang-format off
template <> const Codec& codec_of<bool>();
template <> const Codec& codec_of<std::int32_t>();
template <> const Codec& codec_of<std::int64_t>();
template <> const Codec& codec_of<double>();
template <> const Codec& codec_of<std::string>();
template <> const Codec& codec_of<Labels>();        // Shared, once decoded.
template <> const Codec& codec_of<Bytes>();
template <> const Codec& codec_of<IntOrString>();
template <> const Codec& codec_of<Quantity>();
template <> const Codec& codec_of<Duration>();
template <> const Codec& codec_of<WallTime>();
template <> const Codec& codec_of<MicroTime>();
template <> const Codec& codec_of<json::value>();   // Anything, kept as it is.
template <> const Codec& codec_of<json::object>();  // Any object, kept as it is.
// clang-format on

// Errors name the field, as in "spec.ports[1].number: expected an integer, found a string", and
// never repeat a string, which may be a secret.
Result<> decode_into(const Codec& codec, const json::value& from, void* to);
json::value encode_from(const Codec& codec, const void* from);

// The OpenAPI schema that a CRD holds.
json::object schema_of(const Codec& codec);

template <class T>
Result<T> decode(const json::value& from) {
  T decoded{};
  if (auto done = decode_into(codec_of<T>(), from, &decoded); !done) return Failure(done.error());
  return decoded;
}

template <class T>
json::value encode(const T& value) {
  return encode_from(codec_of<T>(), &value);
}

}  // namespace drover::kube

#include "kube/codec_tables.h"
