#include "capacity/offline/checks.h"

#include <algorithm>
#include <ranges>

#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "api/scheduling.h"
#include "base/text.h"

namespace drover::capacity {
namespace {

namespace json = boost::json;
using kube::Codec;
using Names = std::initializer_list<std::string_view>;

// Whether that many insertions, deletions, changes and swaps make one of the other.
bool within_slips(std::string_view a, std::string_view b, std::size_t slips) {
  if (a.size() > b.size() + slips || b.size() > a.size() + slips) return false;
  while (!a.empty() && !b.empty() && to_lower(a.front()) == to_lower(b.front())) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  if (a.empty() || b.empty()) return true;
  if (slips-- == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return within_slips(a.substr(1), b.substr(1), slips) || within_slips(a.substr(1), b, slips) ||
         within_slips(a, b.substr(1), slips) ||
         (swapped && within_slips(a.substr(2), b.substr(2), slips));
}

const kube::Field* field_named(const Codec& record, std::string_view name) {
  const auto found = std::ranges::find_if(
      record.fields, [name](const kube::Field& field) { return field.schema.name == name; });
  return found == record.fields.end() ? nullptr : &*found;
}

std::string_view text_of(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value && value->is_string() ? std::string_view(value->get_string()) : "";
}

// Messages here start with ": " until a field is put before them.
Result<> check_unknown(const Codec& record, std::string_view name, Known known) {
  for (const kube::Field& field : record.fields) {
    if (resembles(name, field.schema.name))
      return fail(": unknown field; did you mean {}?", field.schema.name);
  }
  const Names placing = {"nodeSelector", "affinity",    "nodeAffinity",
                         "podAffinity",  "tolerations", "podAntiAffinity",
                         "resources",    "limits",      "topologySpreadConstraints",
                         "requests",     "labels",      "containers"};
  if (std::ranges::contains(placing, name)) return fail(": this field does not belong here");
  if (known == Known::in_part || name == "apiVersion" || name == "kind" || name == "claims")
    return {};
  const auto name_of = [](const kube::Field& field) { return field.schema.name; };
  return fail(": unknown field; expected one of {}",
              fmt::join(record.fields | std::views::transform(name_of), ", "));
}

Result<> check_requirement(const json::object& term) {
  const std::string_view how = text_of(term, "operator");
  const json::value* given = term.if_contains("values");
  const json::array* values = given ? given->if_array() : nullptr;
  const std::size_t count = values ? values->size() : 0;
  if (!kube::is_label_key(text_of(term, "key"))) return fail(".key: cannot be a label's key");
  if (how == "In" || how == "NotIn") {
    if (count == 0) return fail(".values: {} needs at least one", how);
    const auto* odd = std::ranges::find_if_not(*values, [](const json::value& value) {
      return value.is_string() && is_plain_name(value.get_string());
    });
    if (odd == values->end()) return {};
    return fail(".values[{}]: cannot be a label's value", odd - values->begin());
  }
  if (how == "Exists" || how == "DoesNotExist")
    return count == 0 ? Result<>() : fail(".values: {} takes none", how);
  const json::string* bound = count == 1 ? values->front().if_string() : nullptr;
  if (bound && parse_number<std::int64_t>(*bound)) return {};
  return fail(".values: {} needs one whole number, in quotes", how);
}

Result<> check_one_of(const json::object& object, std::string_view key, Names allowed) {
  const std::string_view given = text_of(object, key);
  if (given.empty() || std::ranges::contains(allowed, given)) return {};
  return fail(".{}: expected one of {}", key, fmt::join(allowed, ", "));
}

// The rules of Kubernetes' own kinds, which have no schema here.
Result<> check_meaning(const Codec& record, const json::object& object) {
  if (&record == &kube::codec_of<api::NodeRequirement>() ||
      &record == &kube::codec_of<kube::Requirement>())
    return check_requirement(object);
  if (&record == &kube::codec_of<api::Toleration>()) {
    return check_one_of(object, "operator", {"Equal", "Exists"}).and_then([&] {
      return check_one_of(object, "effect", {"NoSchedule", "PreferNoSchedule", "NoExecute"});
    });
  }
  if (field_named(record, "topologyKey") && text_of(object, "topologyKey").empty())
    return fail(".topologyKey: is missing");
  const json::value* skew = object.if_contains("maxSkew");
  if (skew && skew->is_number() && skew->to_number<double>() < 1)
    return fail(".maxSkew: must be at least 1");
  return {};
}

Result<> check_leaf(const Codec& codec, const json::value& value, const json::object& rules) {
  if (&codec == &kube::codec_of<Quantity>()) {
    if (value.is_string() ? value.get_string().starts_with('-') : value.to_number<double>() < 0)
      return fail(": must not be negative");
    return {};
  }
  if (codec.unknown && !std::ranges::contains(codec.enumerators | std::views::keys,
                                              std::string_view(value.get_string())))
    return fail(": expected one of {}", fmt::join(codec.enumerators | std::views::keys, ", "));
  for (const auto& [rule, limit] : rules) {
    if (rule == "enum" && !std::ranges::contains(limit.get_array(), value))
      return fail(": expected one of {}", json::serialize(limit));
    if (!value.is_number()) continue;
    if (rule == "minimum" && value.to_number<double>() < limit.to_number<double>())
      return fail(": must be at least {}", json::serialize(limit));
    if (rule == "maximum" && value.to_number<double>() > limit.to_number<double>())
      return fail(": must be at most {}", json::serialize(limit));
  }
  return {};
}

struct Scrutiny {
  Known known;
  const json::object* rules;  // For the scalars inside.
  // Only there are required fields required: a plan can do without a node class or a source.
  bool in_list = false;  // Or in a map.
  bool of_labels = false;
};

Result<> check_value(const Codec& codec, const json::value& value, Scrutiny scrutiny);

Scrutiny scrutiny_of(const kube::Field& field, Known known) {
  const std::string_view name = field.schema.name;
  const Names modelled = {"affinity", "tolerations", "topologySpreadConstraints", "resources"};
  if (std::ranges::contains(modelled, name)) known = Known::in_full;
  return {.known = name == "metadata" ? Known::in_part : known,
          .rules = &field.schema.leaf_keywords,
          .of_labels = name == "labels" || name == "nodeSelector" || name == "matchLabels"};
}

Result<> check_record(const Codec& record, const json::object& object, Scrutiny scrutiny) {
  for (const auto& [key, member] : object) {
    const std::string_view name = key;
    if (name == "status" || name == "annotations") continue;
    const kube::Field* field = field_named(record, name);
    const Result<> valid =
        field ? check_value(field->codec(), member, scrutiny_of(*field, scrutiny.known))
              : check_unknown(record, name, scrutiny.known);
    if (!valid) return fail(".{}{}", name, valid.error().message);
  }
  for (const kube::Field& field : record.fields) {
    if (!scrutiny.in_list || !field.schema.is_required) continue;
    const json::value* given = object.if_contains(field.schema.name);
    if (!given || given->is_null()) return fail(".{}: is missing", field.schema.name);
  }
  return check_meaning(record, object);
}

Result<> check_label(std::string_view key, const json::value& value) {
  if (!kube::is_label_key(key)) return fail(": cannot be a label's key");
  if (value.is_null() || kube::is_label_value(value.get_string())) return {};
  return fail(": cannot be a label's value");
}

Result<> check_map(const Codec& map, const json::object& object, Scrutiny scrutiny) {
  scrutiny.in_list = true;
  for (const auto& [key, item] : object) {
    const Result<> valid =
        scrutiny.of_labels ? check_label(key, item) : check_value(map.element(), item, scrutiny);
    if (!valid) return fail("[{}]{}", json::serialize(key), valid.error().message);
  }
  return {};
}

Result<> check_value(const Codec& codec, const json::value& value, Scrutiny scrutiny) {
  if (value.is_null()) return scrutiny.in_list ? fail(": is empty") : Result<>();
  if (codec.shape == Codec::Shape::optional) return check_value(codec.element(), value, scrutiny);
  if (codec.shape == Codec::Shape::record) return check_record(codec, value.get_object(), scrutiny);
  if (codec.shape == Codec::Shape::list) {
    scrutiny.in_list = true;
    for (const auto& [index, item] : std::views::enumerate(value.get_array())) {
      if (auto valid = check_value(codec.element(), item, scrutiny); !valid)
        return fail("[{}]{}", index, valid.error().message);
    }
    return {};
  }
  if (codec.shape == Codec::Shape::map) return check_map(codec, value.get_object(), scrutiny);
  return check_leaf(codec, value, *scrutiny.rules);
}

void append_sized(char tag, std::string_view text, std::string& out) {
  const auto size = std::bit_cast<std::array<char, 4>>(static_cast<std::uint32_t>(text.size()));
  out += tag;
  out.append(size.data(), size.size()).append(text);
}

}  // namespace

bool resembles(std::string_view given, std::string_view known) {
  return within_slips(given, known, known.size() < 6 ? 1 : 2);
}

bool is_plain_name(std::string_view text) {
  return text.size() <= 253 && std::ranges::all_of(text, [](char c) {
           return is_alphanumeric(c) || c == '-' || c == '.' || c == '_';
         });
}

Result<> check_fields(const Codec& codec, const json::value& value, Known known) {
  const Result<> valid = check_value(codec, value, {known, &codec.schema.leaf_keywords});
  if (valid) return {};
  std::string_view message = valid.error().message;
  message.remove_prefix(message.find_first_not_of(".: "));
  return fail(Cause::malformed, "{}", message);
}

void append_essence(const Codec& codec, const json::value& value, std::string& out) {
  if (codec.shape == Codec::Shape::optional) {
    append_essence(codec.element(), value, out);
  } else if (value.is_string()) {
    append_sized('s', value.get_string(), out);
  } else if (value.is_array() && codec.shape == Codec::Shape::list) {
    out += '[';
    for (const json::value& item : value.get_array()) append_essence(codec.element(), item, out);
    out += ']';
  } else if (value.is_object() && codec.shape >= Codec::Shape::map) {
    out += '{';
    for (const auto& [key, member] : value.get_object()) {
      append_sized('k', key, out);
      if (codec.shape == Codec::Shape::map) {
        append_essence(codec.element(), member, out);
      } else if (const kube::Field* field = field_named(codec, key)) {
        append_essence(field->codec(), member, out);
      }
    }
    out += '}';
  } else if (value.is_int64()) {
    append_sized('i', fmt::format_int(value.get_int64()).c_str(), out);
  } else {
    append_sized('j', json::serialize(value), out);
  }
}

Failure within(std::string_view step, const Error& mistake) {
  // A field's path has no space outside quotes, and ends at a colon.
  const std::string_view message = mistake.message;
  const std::size_t end = message.find_first_of(" :[");
  const bool has_field = end != std::string_view::npos && message[end] != ' ';
  const std::string_view joint = !has_field ? ": " : end == 0 ? "" : ".";
  return fail(Cause::malformed, "{}{}{}", step, joint, message);
}

}  // namespace drover::capacity
