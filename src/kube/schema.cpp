#include "kube/codec.h"

namespace drover::kube {
namespace {

json::array string_array(std::initializer_list<std::string_view> texts) {
  json::array out;
  for (const std::string_view text : texts) out.emplace_back(text);
  return out;
}

// A field's rules add to those of its type. Its other keywords replace the type's.
void overlay(json::object& schema, const json::object& keywords) {
  for (const auto& [key, value] : keywords) {
    json::value& slot = schema[key];
    if (key == "x-kubernetes-validations" && slot.is_array()) {
      for (const json::value& rule : value.get_array()) slot.get_array().push_back(rule);
    } else {
      slot = value;
    }
  }
}

json::object schema_with(const Codec& codec, const json::object& leaf_keywords);

json::object field_schema(const Field& field) {
  json::object schema = schema_with(field.codec(), field.schema.leaf_keywords);
  json::object keywords = field.schema.keywords;
  const bool is_list = schema.contains("items");
  for (const std::string bound : {"min", "max"}) {
    if (const json::value* size = field.schema.keywords.if_contains(bound + "Items");
        size && !is_list) {
      keywords[bound + "Properties"] = *size;
      keywords.erase(bound + "Items");
    }
  }
  if (!is_list && keywords.erase("x-kubernetes-list-type") > 0) {
    keywords["x-kubernetes-map-type"] = "atomic";
  }
  overlay(schema, keywords);
  if (field.schema.is_defaulted) schema["default"] = encode_from(field.codec(), field.initial);
  return schema;
}

void add_properties(json::object& schema, const Codec& codec) {
  json::object properties;
  json::array required;
  for (const Field& field : codec.fields) {
    properties[field.schema.name] = field_schema(field);
    if (field.schema.is_required) required.emplace_back(field.schema.name);
  }
  schema["type"] = "object";
  if (!required.empty()) schema["required"] = std::move(required);
  schema["properties"] = std::move(properties);
}

json::object schema_with(const Codec& codec, const json::object& leaf_keywords) {
  json::object schema = codec.schema.keywords;
  switch (codec.shape) {
    case Codec::Shape::optional:
      return schema_with(codec.element(), leaf_keywords);
    case Codec::Shape::list:
      schema["type"] = "array";
      schema["items"] = schema_with(codec.element(), leaf_keywords);
      return schema;
    case Codec::Shape::map:
      schema["type"] = "object";
      schema["additionalProperties"] = schema_with(codec.element(), leaf_keywords);
      return schema;
    case Codec::Shape::enumeration:
      schema["type"] = "string";
      schema["enum"].emplace_array();
      for (const auto& each : codec.enumerators)
        schema["enum"].get_array().emplace_back(each.first);
      break;
    case Codec::Shape::record:
      add_properties(schema, codec);
      break;
    case Codec::Shape::scalar:
      break;
  }
  overlay(schema, leaf_keywords);
  return schema;
}

}  // namespace

Schema& Schema::doc(std::string_view description) {
  if (!description.empty()) keywords["description"] = description;
  return *this;
}

Schema& Schema::range(std::int64_t least, std::optional<std::int64_t> most) {
  leaf_keywords["minimum"] = least;
  if (most) leaf_keywords["maximum"] = *most;
  return *this;
}

Schema& Schema::length(std::size_t least, std::size_t most) {
  if (least > 0) leaf_keywords["minLength"] = least;
  leaf_keywords["maxLength"] = most;
  return *this;
}

Schema& Schema::pattern(std::string_view regex) {
  leaf_keywords["pattern"] = regex;
  return *this;
}

Schema& Schema::one_of(std::initializer_list<std::string_view> values) {
  leaf_keywords["enum"] = string_array(values);
  return *this;
}

Schema& Schema::size(std::size_t least, std::size_t most) {
  if (least > 0) keywords["minItems"] = least;
  keywords["maxItems"] = most;
  return *this;
}

Schema& Schema::atomic() {
  keywords["x-kubernetes-list-type"] = "atomic";
  return *this;
}

Schema& Schema::unique() {
  keywords["x-kubernetes-list-type"] = "set";
  return *this;
}

Schema& Schema::keyed_by(std::initializer_list<std::string_view> keys) {
  keywords["x-kubernetes-list-type"] = "map";
  keywords["x-kubernetes-list-map-keys"] = string_array(keys);
  return *this;
}

Schema& Schema::rule(std::string_view cel, std::string_view message) {
  json::value& rules = keywords["x-kubernetes-validations"];
  if (rules.is_null()) rules.emplace_array();
  rules.get_array().emplace_back(json::object{{"rule", cel}, {"message", message}});
  return *this;
}

Schema& Schema::named(std::string_view json_name) {
  name = json_name;
  return *this;
}

Schema& Schema::required() {
  is_required = true;
  return *this;
}

Schema& Schema::defaulted() {
  is_defaulted = true;
  return *this;
}

Schema& Schema::omit_zero() {
  omits_zero = true;
  return *this;
}

json::object schema_of(const Codec& codec) { return schema_with(codec, {}); }

}  // namespace drover::kube
