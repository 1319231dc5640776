#include "cli/spare_memory.h"

#include "base/async.h"

// Weak, since sanitizers bring their own allocator.
extern "C" [[gnu::weak]] void mi_collect(bool force) noexcept;

namespace drover::cli {

Task<> return_spare_memory() {
  while (mi_collect != nullptr) {
    co_await sleep_for(10s);
    mi_collect(true);
  }
}

}  // namespace drover::cli
