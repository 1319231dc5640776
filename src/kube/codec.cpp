#include "kube/codec.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include <boost/json/serialize.hpp>

#include "kube/codec_scalars.h"

namespace drover::kube {
namespace {

using Shape = Codec::Shape;

std::string camel_case(std::string_view snake, bool capital) {
  std::string name;
  for (const char c : snake) {
    if (c != '_') name += capital && c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c;
    capital = c == '_';
  }
  return name;
}

std::size_t offset_in(const void* record, const void* member) {
  return static_cast<std::size_t>(static_cast<const char*>(member) -
                                  static_cast<const char*>(record));
}

// The path is put together only on failure, from the inside out.
class Decoder {
 public:
  bool read(const Codec& codec, const json::value& from, void* to) {
    if (from.is_null()) return true;
    switch (codec.shape) {
      case Shape::scalar:
        return check(codec.read(from, to));
      case Shape::enumeration:
        return read_enumerator(codec, from, to);
      case Shape::optional:
        return read(codec.element(), from, codec.add(to, {}));
      case Shape::list:
        return from.is_array() ? read_list(codec, from.get_array(), to)
                               : check(wrong_type("a list", from));
      case Shape::map:
      case Shape::record:
        if (!from.is_object()) return check(wrong_type("an object", from));
        return codec.shape == Shape::map ? read_map(codec, from.get_object(), to)
                                         : read_record(codec, from.get_object(), to);
    }
    return false;
  }

  Failure failure() const {
    if (path_.empty()) return Failure(error_);
    return wrap(error_, std::string_view(path_).substr(path_.starts_with('.') ? 1 : 0));
  }

 private:
  bool check(const Result<>& outcome) {
    if (!outcome) error_ = outcome.error();
    return outcome.has_value();
  }

  bool failed_in(const std::string& step) {
    path_.insert(0, step);
    return false;
  }

  bool read_enumerator(const Codec& codec, const json::value& from, void* to) {
    std::string names;
    for (const auto& [name, value] : codec.enumerators) {
      if (from.is_string() && from.get_string() == name) {
        codec.set(to, value);
        return true;
      }
    }
    if (codec.unknown && from.is_string()) {
      codec.set(to, *codec.unknown);
      return true;
    }
    for (const auto& known : codec.enumerators) names += (names.empty() ? "" : ", ") + known.first;
    return check(fail(Cause::malformed, "expected one of {}", names));
  }

  bool read_list(const Codec& codec, const json::array& from, void* to) {
    codec.clear(to, from.size());
    for (std::size_t i = 0; i < from.size(); ++i) {
      if (!read(codec.element(), from[i], codec.add(to, {}))) {
        return failed_in(fmt::format("[{}]", i));
      }
    }
    return true;
  }

  bool read_map(const Codec& codec, const json::object& from, void* to) {
    codec.clear(to, from.size());
    for (const auto& [key, value] : from) {
      if (!read(codec.element(), value, codec.add(to, key))) {
        return failed_in(fmt::format("[{}]", json::serialize(key)));
      }
    }
    if (codec.finish != nullptr) codec.finish(to);
    return true;
  }

  bool read_record(const Codec& codec, const json::object& from, void* to) {
    for (const Field& field : codec.fields) {
      const json::value* value = from.if_contains(field.schema.name);
      if (value && !read(field.codec(), *value, static_cast<char*>(to) + field.offset)) {
        return failed_in('.' + field.schema.name);
      }
    }
    return true;
  }

  Error error_;
  std::string path_;
};

bool is_empty_value(const json::value& value) {
  return (value.is_string() && value.get_string().empty()) ||
         (value.is_array() && value.get_array().empty()) ||
         (value.is_object() && value.get_object().empty());
}

bool is_left_out(const Field& field, const json::value& value) {
  if (value.is_null()) return true;
  const Schema& schema = field.schema;
  if (schema.is_required || schema.is_defaulted) return false;
  if (schema.omits_zero && (value == 0 || value == false)) return true;
  // Only if its absence means the same: `emptyDir: {}` in an optional or in raw JSON must stay.
  return is_empty_value(value) && value == encode_from(field.codec(), field.initial);
}

json::value encode_record(const Codec& codec, const void* from) {
  json::object out;
  for (const Field& field : codec.fields) {
    json::value value = encode_from(field.codec(), static_cast<const char*>(from) + field.offset);
    if (!is_left_out(field, value)) out.emplace(field.schema.name, std::move(value));
  }
  return out;
}

json::value encode_container(const Codec& codec, const void* from) {
  struct Context {
    const Codec* codec;
    json::value out;
  } context{&codec, nullptr};
  if (codec.shape == Shape::list) context.out.emplace_array();
  if (codec.shape == Shape::map) context.out.emplace_object();
  codec.each(from, &context, [](void* erased, std::string_view key, const void* element) {
    auto& [container, out] = *static_cast<Context*>(erased);
    json::value value = encode_from(container->element(), element);
    if (container->shape == Shape::list) {
      out.get_array().push_back(std::move(value));
    } else if (container->shape == Shape::map) {
      out.get_object().emplace(key, std::move(value));
    } else {
      out = std::move(value);
    }
  });
  return std::move(context.out);
}

}  // namespace

Codec& detail::new_codec() {
  static std::mutex mutex;
  static auto& codecs = *new std::deque<Codec>();  // Never freed: threads may outlive `main`.
  const std::scoped_lock lock(mutex);
  return codecs.emplace_back();
}

void Codec::add_enumerator(const char* name, std::int64_t value) {
  enumerators.emplace_back(camel_case(name, true), value);
}

void Codec::add_field(const char* name, const void* record, const void* member, CodecOf codec) {
  fields.push_back({.schema = {.name = camel_case(name, false)},
                    .offset = offset_in(record, member),
                    .codec = codec,
                    .initial = member});
}

void Codec::add_base(const void* record, const void* base, const Codec& codec) {
  schema = codec.schema;
  for (Field field : codec.fields) {
    field.initial = static_cast<const char*>(base) + field.offset;
    field.offset += offset_in(record, base);
    fields.push_back(std::move(field));
  }
}

Schema& Codec::field_at(const void* record, const void* member) {
  const auto found = std::ranges::find(fields, offset_in(record, member), &Field::offset);
  ensure(found != fields.end(), "a member in `describe` is also in BOOST_DESCRIBE_STRUCT");
  return found->schema;
}

template <>
const Codec& codec_of<Labels>() {
  static const Codec& codec = []() -> const Codec& {
    Codec& made = detail::new_codec();
    detail::fill_map<Labels>(made);
    made.finish = [](void* self) { static_cast<Labels*>(self)->share(); };
    return made;
  }();
  return codec;
}

Result<> decode_into(const Codec& codec, const json::value& from, void* to) {
  Decoder decoder;
  if (!decoder.read(codec, from, to)) return decoder.failure();
  return {};
}

json::value encode_from(const Codec& codec, const void* from) {
  if (codec.shape == Shape::scalar) return codec.write(from);
  if (codec.shape == Shape::record) return encode_record(codec, from);
  if (codec.shape != Shape::enumeration) return encode_container(codec, from);
  for (const auto& [name, value] : codec.enumerators) {
    if (value == codec.get(from)) return json::string(name);
  }
  if (codec.unknown) return json::string("Unknown");
  broken_invariant("every value of an enum is in BOOST_DESCRIBE_ENUM");
}

}  // namespace drover::kube
