#include "discovery/tokenizer_json.h"

#include <array>

#include "base/text.h"
#include "routing/json_reader.h"

namespace drover::discovery {
namespace {

using routing::JsonReader;

constexpr std::size_t longest_salt = 1024;

// Reads a list of ids, or the first of a list of such lists. Any other value gives none.
TokenIds read_ids(JsonReader& reader) {
  if (reader.peek() != JsonReader::Kind::array) {
    reader.skip_value();
    return {};
  }
  TokenIds ids;
  bool wanted = true;
  for (bool more = reader.enter(); more; more = reader.next(']')) {
    if (!wanted) {
      reader.skip_value();
    } else if (reader.peek() != JsonReader::Kind::number) {
      ids = read_ids(reader);
      wanted = false;
    } else if (const auto id = parse_number<std::uint32_t>(reader.number())) {
      ids.push_back(*id);
    } else {
      ids.clear();
      wanted = false;
    }
  }
  return ids;
}

}  // namespace

Result<GivenTokens> read_given_tokens(std::string_view body) {
  JsonReader reader(body);
  if (reader.peek() != JsonReader::Kind::object) return fail(Cause::malformed, "not an object");
  GivenTokens given;
  for (bool more = reader.enter(); more; more = reader.next('}')) {
    const std::string_view key = reader.key();
    if (key == "prompt") {
      given.ids = read_ids(reader);
    } else if (key == "cache_salt" && reader.peek() == JsonReader::Kind::string) {
      std::array<char, longest_salt + JsonReader::slack> salt{};
      const std::size_t length = reader.string(salt.data(), longest_salt);
      if (length > longest_salt) return fail(Cause::too_large, "cache_salt is too long");
      given.cache_salt.assign(salt.data(), length);
    } else {
      reader.skip_value();
    }
  }
  return reader.finish().transform([&] { return std::move(given); });
}

// Completions get a list with an object for each prompt, and chats one object.
Result<TokenIds> read_rendered_tokens(std::string_view answer) {
  JsonReader reader(answer);
  const bool listed = reader.peek() == JsonReader::Kind::array && reader.enter();
  if (reader.peek() != JsonReader::Kind::object) {
    return fail(Cause::malformed, "the answer is not a JSON object or a list of them");
  }
  TokenIds ids;
  bool has_media = false;
  for (bool more = reader.enter(); more; more = reader.next('}')) {
    const std::string_view key = reader.key();
    if (key == "token_ids") {
      ids = read_ids(reader);
      continue;
    }
    if (key == "features") has_media = reader.peek() == JsonReader::Kind::object;
    reader.skip_value();
  }
  while (listed && reader.next(']')) reader.skip_value();
  if (const auto read = reader.finish(); !read) return wrap(read.error(), "the answer");
  if (ids.empty()) return fail(Cause::malformed, "the answer has no token_ids");
  if (has_media) ids.clear();
  return ids;
}

}  // namespace drover::discovery
