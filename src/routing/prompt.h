#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace drover::routing {

// No tokenizer runs here: text counts as one token for every four bytes.
inline constexpr std::uint32_t bytes_per_token = 4;

// A prompt as a chain of hashes, each standing for all of the text up to its end.
//
// Blocks are 64 tokens long at first, and later a sixteenth of what precedes them. A match is thus
// known to within 6%, while a prompt of 50,000 tokens has about 80 blocks instead of 800.
class Prompt {
 public:
  struct Block {
    std::uint64_t hash;
    std::uint32_t end;  // In tokens from the start.

    bool operator==(const Block&) const = default;
  };

  explicit Prompt(std::uint64_t salt = 0) : chain_(salt) {}

  // `stored` is the start of a text of `length` bytes. What was not stored matches nothing.
  // If it is a chat, its first message from the user ends after `opening` bytes.
  void add_text(std::string_view stored, std::size_t length, std::size_t opening = 0);

  // Something that matches whole or not at all, such as the list of tools.
  void add_opaque(std::uint64_t digest, std::size_t length);

  std::span<const Block> blocks() const { return blocks_; }
  // Those that end after that many tokens.
  std::span<const Block> blocks_beyond(double tokens) const;
  // The last block within that many tokens, or null.
  const Block* block_within(std::uint32_t tokens) const;
  // Stands for a chat as far as the end of its first message from the user. Else it ends at 0.
  const Block& opening() const { return opening_; }
  bool has_media() const { return has_media_; }
  void note_media() { has_media_ = true; }
  std::uint32_t tokens() const { return tokens_; }

  bool operator==(const Prompt&) const = default;

 private:
  std::vector<Block> blocks_;
  Block opening_{};
  std::uint64_t chain_;
  std::uint32_t tokens_ = 0;
  bool has_media_ = false;
};

std::uint64_t hash_bytes(std::string_view bytes);

// Order matters.
std::uint64_t combine_hashes(std::uint64_t first, std::uint64_t second);

}  // namespace drover::routing
