#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace drover {

// An amount as Kubernetes writes it: "500m", "1.5Gi", "2e3". It is exact to 10^-9, rounds away
// from zero, and stays within 2^63 - 1 units either way. Values compare, not their spellings.
class Quantity {
 public:
  Quantity() = default;
  explicit Quantity(std::int64_t units);

  static Result<Quantity> parse(std::string_view text);

  // The API server's own spelling: "1.5Gi" comes back as "1536Mi".
  std::string text() const;

  std::int64_t units() const;
  std::int64_t millis() const;  // Saturates.

  // These saturate too.
  Quantity operator+(const Quantity& other) const;
  Quantity operator-(const Quantity& other) const;
  Quantity operator*(std::int64_t factor) const;

  bool operator==(const Quantity& other) const { return nanos_ == other.nanos_; }
  std::strong_ordering operator<=>(const Quantity& other) const { return nanos_ <=> other.nanos_; }

 private:
  using Wide = __int128_t;
  enum class Notation : std::uint8_t { decimal, binary, exponent };

  Quantity(Wide nanos, Notation notation);

  Wide nanos_ = 0;
  Notation notation_ = Notation::decimal;
};

}  // namespace drover
