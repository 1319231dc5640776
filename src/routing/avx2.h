#pragma once

#include <cstddef>
#include <cstdint>

// The two loops that see every byte of a prompt, for x86 CPUs since 2013. Their file is compiled
// for those CPUs, so it must share no inline function with the rest of the program.
namespace drover::routing::avx2 {

// Nothing else here may be called unless this is true.
inline bool available() { return __builtin_cpu_supports("avx2"); }

inline constexpr std::ptrdiff_t stride = 64;

struct Position {
  const char* from;
  char* to;
};

// Decodes the inside of a JSON string, with its two-byte escapes, which `escapes` maps by their
// second byte. It stops at any other quote, backslash or control character, or once it is past
// `last`. It reads up to `stride + 1` bytes from `last` on, and writes up to `stride` beyond its
// result.
Position decode_text(Position start, const char* last, const char* escapes);

// XXH3, so equal to the portable hash.
std::uint64_t hash(const char* bytes, std::size_t size);

}  // namespace drover::routing::avx2
