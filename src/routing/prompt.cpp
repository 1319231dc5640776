#include "routing/prompt.h"

#include <algorithm>
#include <array>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "routing/avx2.h"

namespace drover::routing {
namespace {

constexpr std::uint32_t smallest_block = 64;

std::uint32_t tokens_in(std::size_t bytes) {
  return static_cast<std::uint32_t>((bytes + bytes_per_token - 1) / bytes_per_token);
}

}  // namespace

std::uint64_t hash_bytes(std::string_view bytes) {
  const bool wide = bytes.size() > XXH3_MIDSIZE_MAX && avx2::available();
  return wide ? avx2::hash(bytes.data(), bytes.size()) : XXH3_64bits(bytes.data(), bytes.size());
}

std::uint64_t combine_hashes(std::uint64_t first, std::uint64_t second) {
  const std::array both{first, second};
  return XXH3_64bits(both.data(), sizeof both);
}

void Prompt::add_text(std::string_view stored, std::size_t length, std::size_t opening) {
  if (blocks_.empty() && !stored.empty()) blocks_.reserve(24);
  const std::size_t unstored = length - stored.size();
  while (!stored.empty()) {
    const std::size_t size = std::size_t{bytes_per_token} * std::max(smallest_block, tokens_ / 16);
    const std::string_view block = stored.substr(0, size);
    if (opening > 0 && opening <= block.size()) {
      opening_ = {combine_hashes(chain_, hash_bytes(block.substr(0, opening))),
                  tokens_ + tokens_in(opening)};
    }
    opening -= std::min(opening, block.size());
    add_opaque(hash_bytes(block), block.size());
    stored.remove_prefix(block.size());
  }
  tokens_ += tokens_in(unstored);
}

std::span<const Prompt::Block> Prompt::blocks_beyond(double tokens) const {
  return {std::ranges::upper_bound(blocks_, tokens, std::less(), &Block::end), blocks_.end()};
}

const Prompt::Block* Prompt::block_within(std::uint32_t tokens) const {
  const std::size_t count = blocks_.size() - blocks_beyond(tokens).size();
  return count == 0 ? nullptr : &blocks_[count - 1];
}

void Prompt::add_opaque(std::uint64_t digest, std::size_t length) {
  chain_ = combine_hashes(chain_, digest);
  tokens_ += tokens_in(length);
  blocks_.push_back({chain_, tokens_});
}

}  // namespace drover::routing
