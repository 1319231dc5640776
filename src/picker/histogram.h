#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace drover::picker {

// A count that any thread may change.
class Tally {
 public:
  void add(std::int64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
  double value() const { return static_cast<double>(value_.load(std::memory_order_relaxed)); }

 private:
  std::atomic<std::int64_t> value_ = 0;
};

// Unlike prometheus-cpp's, it takes no lock and has no name, so one observation serves several.
class Histogram {
 public:
  explicit Histogram(std::span<const double> bounds)
      : bounds_(bounds), counts_(bounds.size() + 1) {}

  void observe(double value) {
    counts_[std::ranges::lower_bound(bounds_, value) - bounds_.begin()].add();
    sum_.fetch_add(value, std::memory_order_relaxed);
  }

  std::span<const double> bounds() const { return bounds_; }
  std::span<const Tally> counts() const { return counts_; }  // The last has no bound.
  double sum() const { return sum_.load(std::memory_order_relaxed); }
  double count() const {
    return std::ranges::fold_left(counts_, 0.0,
                                  [](double sum, const Tally& one) { return sum + one.value(); });
  }

 private:
  std::span<const double> bounds_;
  std::vector<Tally> counts_;
  std::atomic<double> sum_ = 0;
};

// llm-d's bounds, which dashboards depend on. That includes 32778.
namespace buckets {

inline constexpr double latency[] = {0.005, 0.025, 0.05, 0.1, 0.2,  0.4,  0.6,  0.8, 1,
                                     1.25,  1.5,   2,    3,   4,    5,    6,    8,   10,
                                     15,    20,    30,   45,  60,   120,  180,  240, 300,
                                     360,   480,   600,  900, 1200, 1800, 2700, 3600};
inline constexpr double tokens[] = {1,     8,      16,     32,     64,     128,   256,
                                    512,   1024,   2048,   4096,   8192,   16384, 32778,
                                    65536, 131072, 262144, 524288, 1048576};
inline constexpr double request_bytes[] = {0x1p6,  0x1p7,  0x1p8,  0x1p9,  0x1p10, 0x1p11, 0x1p12,
                                           0x1p13, 0x1p14, 0x1p15, 0x1p16, 0x1p17, 0x1p18, 0x1p19,
                                           0x1p20, 0x1p21, 0x1p22, 0x1p23, 0x1p24, 0x1p25, 0x1p26,
                                           0x1p27, 0x1p28, 0x1p29, 0x1p30};
inline constexpr auto first_token = std::span(latency).first<24>();
inline constexpr auto response_bytes = std::span(tokens).first<15>();
inline constexpr auto output_tokens = std::span(tokens).first<12>();
inline constexpr double normalized[] = {0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1,
                                        0.2,   0.5,   1,     2,    5,    10};
inline constexpr double per_token[] = {0.0005, 0.00205, 0.005, 0.01, 0.02, 0.04, 0.06,
                                       0.08,   0.1,     0.125, 0.15, 0.2,  0.3,  0.4,
                                       0.5,    0.6,     0.8,   1,    2};
inline constexpr double between_chunks[] = {0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1,
                                            0.15,  0.2,   0.3,  0.5,  0.75, 1,    2};
inline constexpr double scheduling[] = {0.0001, 0.0002, 0.0005, 0.001, 0.002,
                                        0.005,  0.01,   0.02,   0.05,  0.1};
inline constexpr double queueing[] = {0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1,
                                      0.25,   0.5,    1,     2.5,   5,    10,    30,   60};
inline constexpr double stream[] = {0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1,
                                    5,     10,    30,   60,   120, 300, 600};
inline constexpr double ratio[] = {0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1};
inline constexpr double hit_bytes[] = {0,    16,   32,   64,   128,   256,   512,
                                       1024, 2048, 4096, 8192, 16384, 32768, 65536};

}  // namespace buckets
}  // namespace drover::picker
