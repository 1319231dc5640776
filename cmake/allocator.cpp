// Has `new` use mimalloc, whose conda-forge build does not replace malloc by itself.
#include <mimalloc-new-delete.h>

namespace {

// With huge pages, each thread's first few objects would take megabytes.
[[gnu::constructor(101)]] void configure_allocator() {
  mi_option_set_default(mi_option_allow_thp, 0);
}

}  // namespace
