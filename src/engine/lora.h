#pragma once

#include <cstdint>
#include <expected>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/lora_secrets.h"
#include "kube/labels.h"
#include "net/client.h"

// The routes that load and unload LoRA adapters, and what their replies mean.
namespace drover::engine {

enum class Family : std::uint8_t { vllm, sglang };

// What an engine's /v1/models says, for whoever manages its adapters.
struct Inventory {
  struct Adapter {
    std::string root;  // The path that it was loaded from; empty if the engine does not say.
    std::string parent;

    bool operator==(const Adapter&) const = default;
  };

  std::vector<std::string> base_models;  // Their names and aliases.
  std::vector<std::string> base_roots;   // What they were loaded from, such as a hub id.
  std::map<std::string, Adapter, std::less<>> adapters;
  bool says_sglang = false;  // By its `owned_by`.

  bool operator==(const Inventory&) const = default;
};

struct LoraError {
  enum class Kind : std::uint8_t {
    unreachable,     // No connection was made, so nothing was sent.
    unknown,         // It was sent and no answer came, so it may yet happen.
    already_loaded,  // Under that name, from whichever path.
    name_conflict,   // With a base model.
    rank,            // See `rank` and `max_rank`.
    corrupt,         // The files are there and cannot be used.
    not_found,       // The artifact.
    denied,          // By the artifact's store.
    unsupported,     // The sidecar lacks the scheme.
    download,        // Any other failure to fetch it.
    unauthorized,    // The engine wants another API key.
    disabled,        // The engine has no such route, or LoRA is off.
    other,
  };

  Kind kind = Kind::other;
  std::string message;  // At most 1 KiB of valid UTF-8, with no credential in it.
  // For a `rank` error; 0 if the reply does not say.
  std::uint32_t rank = 0;
  std::uint32_t max_rank = 0;
};

template <class T = void>
using LoraResult = std::expected<T, LoraError>;

// What a sidecar is asked to download and load.
struct Delivery {
  std::string name;
  std::string url;  // A path goes to the engine as it is.
  kube::Labels credentials;
  kube::Labels config;         // The adapter's `additionalConfig`.
  std::uint32_t max_rank = 0;  // If not 0, our sidecar sends no higher rank to the engine.
};

// Carries `Delivery::max_rank`, since AIBrix's sidecar refuses a body with a field that it lacks.
inline constexpr std::string_view max_rank_header = "Drover-Max-Rank";
// With any value, outranks `cleanup_local`. AIBrix's sidecar, whose folder has no bound, ignores
// it.
inline constexpr std::string_view keep_header = "Drover-Keep-Cached";
// Carries the rank where the reply is plain text.
inline constexpr std::string_view rank_header = "Drover-Rank";
// Marks a list that an engine with a key gave to a caller without it. It has no paths, and
// `LoraClient::list` takes it for a refusal.
inline constexpr std::string_view keyless_header = "Drover-Keyless";

// Talks to one engine, or to one sidecar. Any number of calls may run at once. `key` is the
// engine's API key, or empty.
class LoraClient {
 public:
  explicit LoraClient(net::Origin origin) : origin_(std::move(origin)) {}

  // Closes its kept connection, once the calls that are running have ended.
  void hang_up() { keeping_.reset(); }

  Task<LoraResult<Inventory>> list(std::string key, Duration timeout);
  Task<LoraResult<>> load(Family family, std::string name, std::string path, std::string key,
                          Duration timeout);
  // A name that the engine does not know counts as unloaded.
  Task<LoraResult<>> unload(Family family, std::string name, std::string key, Duration timeout);

  // To AIBrix's sidecar or ours. Gives the adapter's rank, or 0 if the sidecar does not say.
  Task<LoraResult<std::uint32_t>> deliver(Delivery delivery, std::string key, Duration timeout);
  // Has a sidecar delete its files. AIBrix's does so even if the engine still lists the adapter,
  // which can kill the engine, so unload it there first.
  Task<LoraResult<>> discard(std::string name, std::string key, Duration timeout);

  // The same for an adapter that may come back: our sidecar keeps its files while it has room.
  Task<LoraResult<>> release(std::string name, std::string key, Duration timeout);

  // For `parse_activity`.
  Task<Result<std::string>> metrics_page(std::string key, Duration timeout);

 private:
  Task<LoraResult<>> clean_up(std::string name, bool keep, std::string key, Duration timeout);
  Task<LoraResult<net::Fetched>> post(net::Request request, Duration timeout);
  Task<Result<net::Fetched>> get(const net::Request& request, Duration timeout);

  net::Origin origin_;
  std::shared_ptr<net::HttpClient> keeping_;  // Made on demand, since thousands of these are idle.
};

Result<Inventory> parse_inventory(std::string_view body);

// What the refusal of a load means, from any engine or sidecar. The text counts before the status.
LoraError classify_refusal(int status, std::string_view body);
// The same, with `secrets` taken out of the message.
LoraError classify_refusal(int status, std::string_view body, const Secrets& secrets);

// The enumerator's name. A refusal that has it as its `reason`, as our sidecar's do, is believed.
std::string_view reason_of(LoraError::Kind kind);

}  // namespace drover::engine
