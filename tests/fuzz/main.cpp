// Runs one target under libFuzzer: `drover-fuzz TARGET FOLDER [FLAGS]`. Alone, it lists them.
#include <array>
#include <cstdint>
#include <fstream>

#include <fmt/format.h>

#include "base/log.h"
#include "tests/fuzz/target.h"

// NOLINTBEGIN(*-reserved-identifier,*-identifier-naming,cert-dcl*,*-non-const-global-variables)
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv,
                                   int (*run)(const std::uint8_t*, std::size_t));

namespace {

// libFuzzer reads whatever is in this section as coverage.
[[gnu::used,
  gnu::section("__libfuzzer_extra_counters")]] std::array<std::uint8_t, 1U << 16U> counters;
drover::fuzz::Target chosen;

}  // namespace

// GCC reports blocks in a way that libFuzzer no longer takes, so the linker sends those calls here.
extern "C" [[gnu::no_sanitize_coverage, gnu::no_sanitize("address", "undefined")]] void
__wrap___sanitizer_cov_trace_pc() {
  auto* const first = reinterpret_cast<std::uint8_t*>(&counters);  // No call may be made from here.
  const auto offset = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)) -
                      reinterpret_cast<std::uintptr_t>(first);
  ++first[(offset * 0x9e3779b97f4a7c15U) >> 48U];
}
extern "C" [[gnu::no_sanitize_coverage]] void __sanitizer_cov_trace_cmpf(float, float) {}
extern "C" [[gnu::no_sanitize_coverage]] void __sanitizer_cov_trace_cmpd(double, double) {}
// NOLINTEND(*-reserved-identifier,*-identifier-naming,cert-dcl*,*-non-const-global-variables)

int main(int argc, char** argv) {  // NOLINT(*-exception-escape)
  const auto targets = drover::fuzz::all_targets();
  if (argc == 1) {
    for (const auto& target : targets) fmt::print("{}\n", target.name);
    return 0;
  }
  const auto found =
      std::ranges::find(targets, std::string_view(argv[1]), &drover::fuzz::Target::name);
  if (found == targets.end() || argc < 3) {
    fmt::print(stderr, "usage: drover-fuzz TARGET FOLDER [FLAGS]; alone, it lists the targets\n");
    return 2;
  }
  chosen = *found;
  const drover::log::Writer quiet(drover::log::Level::error, drover::log::Format::text);
  const std::filesystem::path corpus = argv[2];
  std::filesystem::create_directories(corpus);
  for (std::size_t i = 0; i < chosen.seeds.size(); ++i)
    std::ofstream(corpus / fmt::format("seed-{}", i), std::ios::binary) << chosen.seeds[i];
  --argc;
  ++argv;
  return LLVMFuzzerRunDriver(&argc, &argv, [](const std::uint8_t* data, std::size_t size) {
    chosen.run({reinterpret_cast<const char*>(data), size});
    return 0;
  });
}
