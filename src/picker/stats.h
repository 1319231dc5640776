#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "picker/histogram.h"
#include "picker/refusal.h"
#include "routing/table.h"

// What the picker counts. Each figure is recorded once, and gets its names when it is scraped.
namespace drover::picker {

// How a request left flow control.
enum class QueueOutcome : std::uint8_t {
  dispatched,
  full,
  expired,
  no_endpoints,
  cancelled,
  shutdown,
};
inline constexpr std::array<std::string_view, 6> queue_outcome_names{
    "Dispatched",         "RejectedCapacity",        "EvictedTTL",
    "EvictedNoEndpoints", "EvictedContextCancelled", "EvictedOther"};

// By whether there is a prefiller (1) and an encoder (2).
inline constexpr std::array<std::string_view, 4> split_names{
    "decode-only", "prefill-decode", "encode-decode", "encode-prefill-decode"};

struct RequestLabels {
  std::string_view pool;
  std::string_view model;
  std::string_view target_model;
  std::string_view rewrite;  // The InferenceModelRewrite that chose the target, if one did.
  std::string_view tenant;
  std::int32_t priority = 0;
};

// The figures of the requests that have the same labels. Any thread may record.
struct RequestSeries {
  struct Queueing {
    Histogram wait{buckets::queueing};
    Histogram enqueue{buckets::scheduling};
  };

  RequestLabels labels;  // Their text lasts as long as the Stats.
  Tally requests;
  Tally running;
  Tally rewrites;
  Tally failed_picks;
  Tally server_errors;
  Tally queued;
  Tally queued_bytes;
  Tally estimated_prompt_tokens;
  Tally estimated_cached_tokens;
  std::array<Tally, error_code_names.size()> errors;
  std::array<Tally, split_names.size()> splits;
  std::array<Queueing, queue_outcome_names.size()> queueing;
  Histogram duration{buckets::latency};
  Histogram request_bytes{buckets::request_bytes};
  Histogram response_bytes{buckets::response_bytes};
  Histogram input_tokens{buckets::tokens};
  Histogram output_tokens{buckets::output_tokens};
  Histogram cached_tokens{buckets::tokens};
  Histogram normalized_token_time{buckets::normalized};
  Histogram first_token_streamed{buckets::first_token};
  Histogram first_token_whole{buckets::first_token};
  Histogram token_time{buckets::per_token};
  Histogram between_chunks{buckets::between_chunks};
};

// Any thread may use it.
class Stats {
 public:
  // Past these, a value is reported as "other".
  static constexpr std::size_t most_values = 1000;  // Of models, and of tenants.
  static constexpr std::size_t most_series = 4000;  // Combinations of them.
  static constexpr std::size_t most_pick_series = 20'000;
  static constexpr std::size_t longest_value = 256;

  struct Picks {
    std::shared_ptr<routing::Endpoint> endpoint;
    std::string_view target_model;
    double count = 0;
  };

  RequestSeries& series(const RequestLabels& labels);
  void count_pick(const std::shared_ptr<routing::Endpoint>& endpoint, const RequestSeries& series);
  void forget_endpoints_outside(const routing::RouteTable& table);

  std::vector<const RequestSeries*> all_series() const;
  std::vector<Picks> all_picks() const;

  Histogram picking{buckets::scheduling};
  Histogram hit_ratio{buckets::ratio};
  Histogram hit_bytes{buckets::hit_bytes};
  Histogram stream_duration{buckets::stream};
  Tally streams;
  std::array<Tally, 17> streams_by_code;

 private:
  using Values = std::set<std::string, std::less<>>;

  static std::string_view intern(Values& values, std::string_view value, std::size_t limit);
  const std::string& key_of(const RequestLabels& labels);

  mutable std::mutex mutex_;
  Values models_;
  Values tenants_;
  Values resources_;
  std::string key_;
  StringMap<RequestSeries> series_;
  std::map<std::pair<const routing::Endpoint*, const char*>, Picks> picks_;
};

}  // namespace drover::picker
