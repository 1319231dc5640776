#include "routing/avx2.h"

#include <immintrin.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace drover::routing::avx2 {
namespace {

// Copies 32 bytes, and marks the quotes, backslashes and control characters among them.
std::uint64_t copy_and_mark(const char* from, char* to) {
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), bytes);
  // Flipping one bit turns '"' into 0x20 and keeps control characters below it.
  const __m256i flipped = _mm256_xor_si256(bytes, _mm256_set1_epi8(0x02));
  const __m256i low = _mm256_cmpeq_epi8(_mm256_min_epu8(flipped, _mm256_set1_epi8(0x20)), flipped);
  const __m256i backslash = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\\'));
  return static_cast<std::uint32_t>(_mm256_movemask_epi8(_mm256_or_si256(low, backslash)));
}

}  // namespace

Position decode_text(Position start, const char* last, const char* escapes) {
  auto [from, to] = start;
  while (from <= last) {
    const std::uint64_t marks =
        copy_and_mark(from, to) | (copy_and_mark(from + 32, to + 32) << 32U);
    if (marks == 0) {  // A branch, so that the next load need not wait for this result.
      from += stride;
      to += stride;
      continue;
    }
    const int plain = __builtin_ctzll(marks);
    from += plain;
    to += plain;
    const char meant = *from == '\\' ? escapes[static_cast<unsigned char>(from[1])] : '\0';
    if (meant == '\0') break;
    *to++ = meant;
    from += 2;
  }
  return {from, to};
}

std::uint64_t hash(const char* bytes, std::size_t size) { return XXH3_64bits(bytes, size); }

}  // namespace drover::routing::avx2
