#include "net/buffer.h"

#include <cstring>
#include <vector>

namespace drover::net {
namespace {

constexpr std::size_t spare_blocks_kept = 16;
thread_local std::vector<std::unique_ptr<InputBuffer::Block>> spare_blocks;

}  // namespace

std::span<char> InputBuffer::room() {
  if (!block_ && spare_blocks.empty()) {
    block_ = std::make_unique_for_overwrite<Block>();
  } else if (!block_) {
    block_ = std::move(spare_blocks.back());
    spare_blocks.pop_back();
  } else if (begin_ > 0) {
    std::memmove(block_->data(), block_->data() + begin_, end_ - begin_);
    end_ -= begin_;
    begin_ = 0;
  }
  return std::span(*block_).subspan(end_);
}

void InputBuffer::release_if_empty() {
  if (!block_ || !empty()) return;
  if (spare_blocks.size() < spare_blocks_kept) spare_blocks.push_back(std::move(block_));
  block_.reset();
  begin_ = end_ = 0;
}

}  // namespace drover::net
