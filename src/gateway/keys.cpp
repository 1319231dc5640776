#include "gateway/keys.h"

#include <algorithm>

#include <boost/json.hpp>
#include <openssl/sha.h>

#include "base/text.h"
#include "base/yaml.h"

namespace drover::gateway {
namespace {

struct Entry {
  std::vector<std::string> keys;
  Grant grant;
  bool names_namespaces = false;
};

bool is_key(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

Result<std::set<std::string, std::less<>>> parse_namespaces(const boost::json::value& value) {
  const boost::json::array* list = value.if_array();
  if (list == nullptr || !std::ranges::all_of(*list, &boost::json::value::is_string)) {
    return fail("`namespaces` must be a list of names, or \"*\" for all");
  }
  std::set<std::string, std::less<>> names;
  for (const boost::json::value& name : *list) names.emplace(name.get_string());
  return names;
}

// No message repeats the text, since any part of it may be the key.
Result<Entry> parse_mapping(std::string_view text) {
  const auto document = yaml::parse(text);
  if (!document || !document->is_object()) {
    return fail(
        "it is neither keys without spaces, one a line, nor YAML with `key` and `namespaces`");
  }
  Entry entry;
  for (const auto& [field, value] : document->get_object()) {
    if (field == "key") {
      if (!value.is_string() || !is_key(value.get_string())) {
        return fail("`key` must be a string of ASCII without spaces; put a number in quotes");
      }
      entry.keys.emplace_back(value.get_string());
    } else if (field == "namespaces") {
      entry.names_namespaces = true;
      if (value == "*") continue;
      auto names = parse_namespaces(value);
      if (!names) return Failure(names.error());
      entry.grant.namespaces = std::move(*names);
    } else if (field == "maxPriority") {
      const auto priority = value.try_to_number<std::int32_t>();
      if (!priority) return fail("`maxPriority` must be a whole number of 32 bits");
      entry.grant.max_priority = *priority;
    } else {
      return fail("it has a field other than `key`, `namespaces` and `maxPriority`");
    }
  }
  if (entry.keys.empty()) return fail("it has no `key`");
  // Otherwise losing one line would open every namespace.
  if (!entry.names_namespaces)
    return fail("it has no `namespaces`; a key for all is written alone");
  return entry;
}

bool names_a_limit(std::string_view word) {
  return equals_ignoring_case(word, "namespaces") || equals_ignoring_case(word, "namespace") ||
         equals_ignoring_case(word, "maxPriority");
}

// A mapping with a slip, such as "namespaces=a", must not turn into keys that open every namespace.
bool is_mapping_line(std::string_view line) {
  if (line.starts_with('{') || line.starts_with("---")) return true;
  if (line.starts_with('"') || line.starts_with('\'')) line.remove_prefix(1);
  const std::string_view word = line.substr(0, line.find_first_of(":=\"'["));
  return equals_ignoring_case(word, "key") || names_a_limit(word);
}

Result<Entry> parse_entry(std::string_view text) {
  std::vector<std::string_view> lines = split(without_bom(text), '\n');
  std::erase_if(lines, [](std::string_view line) { return line.starts_with('#'); });
  if (lines.empty()) return fail("it is empty or unreadable");
  const auto is_plain_key = [](std::string_view line) {
    return is_key(line) && !is_mapping_line(line);
  };
  if (!std::ranges::all_of(lines, is_plain_key)) return parse_mapping(text);
  return Entry{.keys = {lines.begin(), lines.end()}};
}

}  // namespace

KeyRing KeyRing::parse(const std::map<std::string, std::string>& entries,
                       std::vector<std::string>& problems) {
  KeyRing ring;
  std::set<Digest> ambiguous;
  // Likewise a mapping that lost its indentation, and became two entries.
  const bool flattened =
      std::ranges::any_of(entries, [](const auto& entry) { return names_a_limit(entry.first); });
  for (const auto& [name, text] : entries) {
    auto entry = flattened && is_mapping_line(name)
                     ? fail("`key` and `namespaces` belong inside one entry")
                     : parse_entry(text);
    if (!entry) {
      problems.push_back(fmt::format("{:?}: {}", name, entry.error().message));
      continue;
    }
    entry->grant.name = name;
    for (const std::string& key : entry->keys) {
      const auto& [digest, first] = *ring.grants_.emplace(digest_of(key), entry->grant).first;
      if (first.namespaces == entry->grant.namespaces &&
          first.max_priority == entry->grant.max_priority) {
        continue;
      }
      problems.push_back(
          fmt::format("{:?}: {:?} has the same key with other namespaces or another priority", name,
                      first.name));
      ambiguous.insert(digest);
    }
  }
  for (const Digest& digest : ambiguous) ring.grants_.erase(digest);
  return ring;
}

const Grant* KeyRing::find(std::string_view key) const {
  const auto found = grants_.find(digest_of(key));
  return found == grants_.end() ? nullptr : &found->second;
}

KeyRing::Digest KeyRing::digest_of(std::string_view key) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

}  // namespace drover::gateway
