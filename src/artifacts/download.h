#pragma once

#include <cstdint>
#include <expected>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "artifacts/source.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/task.h"

namespace drover::net {
class TlsContext;
}

namespace drover::artifacts {

// A Secret's keys and values.
using Credentials = std::map<std::string, std::string, std::less<>>;

struct Problem {
  enum class Kind : std::uint8_t {
    transient,  // The network, the server, the disk, or a checksum that did not match.
    not_found,
    denied,       // The message names the credential to check.
    unsupported,  // We lack the scheme.
    invalid,      // An unsafe name, a broken archive, or more than a limit allows.
  };

  Kind kind = Kind::transient;
  std::string message;     // With no secret in it.
  Duration retry_after{};  // What the server asked for, if it did.
  // Of the store's own refusal, for a caller that gives its own advice. 0 if there was none.
  int status = 0;
  std::string code{};  // Such as "GatedRepo".
};

struct Progress {
  std::uint64_t done = 0;
  std::uint64_t total = 0;  // In bytes; 0 while it is unknown.
  std::uint64_t moved = 0;  // In this call: without what was kept, and with what came twice.
};

struct Patience {
  int attempts = 5;              // In a row that get no further, for each page and file.
  Duration first_pause = 250ms;  // Between them, doubling.
  Duration stall = 30s;          // For a response's head, and for each KiB of its body.
};

struct Download {
  Source source;  // Not a local one.
  Credentials credentials;
  std::filesystem::path folder;  // Where it is to appear. Its parent exists.
  std::uint64_t max_bytes = 16ULL << 30U;
  std::function<bool(std::string_view name)> wanted;  // Of a folder's files; null for all.
  std::function<void(const Progress&)> progress;      // Optional.
  Environment environment = current_environment();    // Proxies, and what the Secret leaves out.
  Patience patience;
  // Optional. Shown all of a folder's names before `wanted` is asked about each.
  std::function<void(std::span<const std::string> names)> listed;
  std::shared_ptr<const net::TlsContext> tls;  // Null to trust the system's authorities.
};

// Makes `folder` appear whole or not at all, and does nothing if it exists. An archive is unpacked,
// and any other single file keeps its name. Unfinished work stays in `partial_folder(folder)`,
// where the next call goes on with it, also after a cancellation or a crash. Only one call at a
// time may have a given folder.
Task<std::expected<void, Problem>> download(Download job);

std::filesystem::path partial_folder(const std::filesystem::path& folder);

// The SHA-256, in hexadecimal, of what is asked for, of which server, and in whose name. Keys that
// the source's store does not read leave it unchanged. It touches neither disk nor network.
std::expected<std::string, Problem> fingerprint(const Download& job);

}  // namespace drover::artifacts
