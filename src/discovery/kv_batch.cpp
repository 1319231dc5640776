#include "discovery/kv_batch.h"

#include <msgpack.h>

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <span>

#include "base/text.h"

namespace drover::discovery {
namespace {

using Packed = msgpack_object;

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = value << 8U | static_cast<unsigned char>(byte);
  return value;
}

// What follows a value's first byte: a length of `width` bytes, which counts bytes or, if
// `values_each` is set, entries; then `fixed` more bytes.
struct Layout {
  std::uint8_t width = 0;
  std::uint8_t fixed = 0;
  std::uint8_t values_each = 0;
};
constexpr std::array<Layout, 32> layouts_from_c0{{
    {},      {},     {},     {},     {1},       {2},       {4},       {1, 1},
    {2, 1},  {4, 1}, {0, 4}, {0, 8}, {0, 1},    {0, 2},    {0, 4},    {0, 8},
    {0, 1},  {0, 2}, {0, 4}, {0, 8}, {0, 2},    {0, 3},    {0, 5},    {0, 9},
    {0, 17}, {1},    {2},    {4},    {2, 0, 1}, {4, 0, 1}, {2, 0, 2}, {4, 0, 2},
}};

// msgpack-c allocates for every value that a header promises, even if five bytes promise billions.
bool holds_what_it_promises(std::string_view bytes) {
  std::uint64_t promised = 1;
  for (std::uint64_t seen = 0; seen < promised; ++seen) {
    if (bytes.empty() || promised > KvBatch::most_values) return false;
    const auto first = static_cast<unsigned char>(bytes.front());
    std::uint64_t size = 1;
    if (first >= 0x80 && first < 0xA0) {
      promised += (first & 15U) * (first < 0x90 ? 2ULL : 1ULL);
    } else if (first >= 0xA0 && first < 0xC0) {
      size += first & 31U;
    } else if (first >= 0xC0 && first < 0xE0) {
      const Layout layout = layouts_from_c0[first - 0xC0];
      const std::uint64_t length = big_endian(bytes.substr(1, layout.width));
      promised += length * layout.values_each;
      size += layout.width + layout.fixed + (layout.values_each == 0 ? length : 0);
    }
    if (size > bytes.size()) return false;
    bytes.remove_prefix(size);
  }
  return bytes.empty();
}

std::string packed_bytes(const Packed& value) {
  std::string bytes;
  msgpack_packer packer{&bytes, [](void* out, const char* data, std::size_t size) {
                          static_cast<std::string*>(out)->append(data, size);
                          return 0;
                        }};
  msgpack_pack_object(&packer, value);
  return bytes;
}

// Takes nil for any type's empty value. After a wrong type it goes on, so callers ask once.
class BatchReader {
 public:
  Result<KvBatch> read(const Packed& root) {
    const std::span<const Packed> parts = list(root, "the batch");
    if (parts.size() < 2) return fail(Cause::malformed, "the batch is not [time, events, rank]");
    const std::span<const Packed> events = list(parts[1], "the events");
    if (events.size() > KvBatch::most_events) return fail(Cause::too_large, "too many events");
    KvBatch batch;
    if (parts.size() > 2) batch.rank = number(parts[2], "the rank");
    batch.events.reserve(events.size());
    for (const Packed& one : events) batch.events.push_back(event(one));
    if (!wrong_.empty()) return fail(Cause::malformed, "wrong type for {}", wrong_);
    return batch;
  }

 private:
  // The order of the array form.
  static constexpr std::array<std::string_view, 11> stored_fields{
      "type",   "block_hashes", "parent_block_hash", "token_ids", "block_size",        "lora_id",
      "medium", "lora_name",    "extra_keys",        "group_idx", "kv_cache_spec_kind"};
  static constexpr std::array<std::string_view, 4> removed_fields{"type", "block_hashes", "medium",
                                                                  "group_idx"};

  static Packed field(const Packed& event, std::span<const std::string_view> order,
                      std::string_view name) {
    if (event.type == MSGPACK_OBJECT_ARRAY) {
      const std::size_t place = std::ranges::find(order, name) - order.begin();
      return place < event.via.array.size ? event.via.array.ptr[place] : Packed{};
    }
    for (const auto& [key, value] : std::span(event.via.map.ptr, event.via.map.size)) {
      if (key.type != MSGPACK_OBJECT_STR) continue;
      if (std::string_view(key.via.str.ptr, key.via.str.size) == name) return value;
    }
    return {};
  }

  KvEvent event(const Packed& packed) {
    KvEvent out;
    if (packed.type != MSGPACK_OBJECT_ARRAY && packed.type != MSGPACK_OBJECT_MAP) {
      wrong_ = "an event";
      return out;
    }
    const std::string_view type = text(field(packed, removed_fields, "type"), "type");
    if (type == "AllBlocksCleared") out.kind = KvEvent::Kind::cleared;
    const bool stored = type == "BlockStored";
    if (!stored && type != "BlockRemoved") return out;
    out.kind = stored ? KvEvent::Kind::stored : KvEvent::Kind::removed;

    const auto get = [&](std::string_view name) {
      return stored ? field(packed, stored_fields, name) : field(packed, removed_fields, name);
    };
    const std::span<const Packed> hashes = list(get("block_hashes"), "block_hashes");
    out.hashes.reserve(hashes.size());
    for (const Packed& one : hashes) out.hashes.push_back(hash(one));
    const std::string_view medium = text(get("medium"), "medium");
    if (!medium.empty() && !equals_ignoring_case(medium, "gpu")) {
      out.medium = routing::KvIndex::Medium::offloaded;
    }
    out.group = number(get("group_idx"), "group_idx");
    if (stored) read_content(packed, out);
    return out;
  }

  void read_content(const Packed& packed, KvEvent& out) {
    const auto get = [&](std::string_view name) { return field(packed, stored_fields, name); };
    if (const Packed parent = get("parent_block_hash"); parent.type != MSGPACK_OBJECT_NIL) {
      out.parent = hash(parent);
    }
    const std::span<const Packed> tokens = list(get("token_ids"), "token_ids");
    out.tokens.reserve(tokens.size());
    for (const Packed& one : tokens) out.tokens.push_back(number(one, "token_ids"));
    out.block_size = number(get("block_size"), "block_size");
    out.adapter = text(get("lora_name"), "lora_name");
    // Older engines give only a number, which no request can be matched with.
    if (const Packed id = get("lora_id"); out.adapter.empty() && id.type != MSGPACK_OBJECT_NIL) {
      out.adapter = '\0' + packed_bytes(id);
    }
    const std::string_view kind = text(get("kv_cache_spec_kind"), "kv_cache_spec_kind");
    out.whole_prefixes =
        kind.empty() || kind.ends_with("full_attention") || kind == "mla_attention";

    const std::span<const Packed> extras = list(get("extra_keys"), "extra_keys");
    for (std::size_t block = 0; block < extras.size(); ++block) {
      bool may_be_adapter = !out.adapter.empty();  // Every block's keys start with its name.
      for (const Packed& key : list(extras[block], "extra_keys")) {
        std::string bytes =
            key.type == MSGPACK_OBJECT_STR ? std::string(text(key, "")) : packed_bytes(key);
        if (std::exchange(may_be_adapter, false) && bytes == out.adapter) continue;
        out.salts.emplace_back(block, std::move(bytes));
      }
    }
  }

  bool is(const Packed& value, msgpack_object_type type, std::string_view what) {
    if (value.type != type && value.type != MSGPACK_OBJECT_NIL) wrong_ = what;
    return value.type == type;
  }

  std::span<const Packed> list(const Packed& value, std::string_view what) {
    if (!is(value, MSGPACK_OBJECT_ARRAY, what)) return {};
    return {value.via.array.ptr, value.via.array.size};
  }

  std::string_view text(const Packed& value, std::string_view what) {
    if (!is(value, MSGPACK_OBJECT_STR, what)) return {};
    return {value.via.str.ptr, value.via.str.size};
  }

  std::uint32_t number(const Packed& value, std::string_view what) {
    if (!is(value, MSGPACK_OBJECT_POSITIVE_INTEGER, what)) return 0;
    if (value.via.u64 > std::numeric_limits<std::uint32_t>::max()) wrong_ = what;
    return static_cast<std::uint32_t>(value.via.u64);
  }

  // Of a string of bytes, the last eight count.
  EngineHash hash(const Packed& value) {
    if (value.type == MSGPACK_OBJECT_POSITIVE_INTEGER) return value.via.u64;
    if (value.type == MSGPACK_OBJECT_NEGATIVE_INTEGER) return value.via.i64;
    if (value.type == MSGPACK_OBJECT_BIN)
      return big_endian({value.via.bin.ptr, value.via.bin.size});
    wrong_ = "a block's hash";
    return 0;
  }

  std::string_view wrong_;
};

}  // namespace

Result<KvBatch> decode_kv_batch(std::string_view payload) {
  if (!holds_what_it_promises(payload)) {
    return fail(Cause::malformed, "not one MessagePack document of at most {} values",
                KvBatch::most_values);
  }
  msgpack_unpacked unpacked;
  msgpack_unpacked_init(&unpacked);
  const std::unique_ptr<msgpack_unpacked, void (*)(msgpack_unpacked*)> owner(
      &unpacked, msgpack_unpacked_destroy);
  if (msgpack_unpack_next(&unpacked, payload.data(), payload.size(), nullptr) !=
      MSGPACK_UNPACK_SUCCESS) {
    return fail(Cause::malformed, "not MessagePack, or nested more than 32 deep");
  }
  return BatchReader().read(unpacked.data);
}

}  // namespace drover::discovery
