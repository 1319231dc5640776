#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "gateway/gateway.h"
#include "kube/client.h"

namespace drover::gateway {

using KeyEntries = std::map<std::string, std::string>;

// Gives the entries for KeyRing::parse, or nothing if no key is needed.
using KeySource = std::function<Task<Result<std::optional<KeyEntries>>>()>;

// A missing Secret admits nobody, unless it is `optional`, when it admits everyone.
KeySource keys_in_secret(kube::Client& client, kube::Key secret, bool optional);

// One file, or a folder of them such as a mounted Secret. Once it is gone, nobody is admitted.
Result<KeyEntries> read_key_files(const std::filesystem::path& path);
KeySource keys_in_files(std::filesystem::path path);

// Reads the source every 2 s until cancelled. While it cannot be read, the last keys stay in force.
Task<> follow_keys(KeySource source, Gateway& gateway);

}  // namespace drover::gateway
