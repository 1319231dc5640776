#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <CLI/App.hpp>

#include "base/clock.h"
#include "net/address.h"

// Flags whose values are not plain strings or numbers. The variable's value is the default.
namespace drover::cli {

CLI::Option* add_duration(CLI::App& command, const std::string& name, Duration& value,
                          const std::string& help);

// "64Mi", as Kubernetes writes it; "64MiB" works too.
CLI::Option* add_size(CLI::App& command, const std::string& name, std::size_t& value,
                      const std::string& help);

CLI::Option* add_address(CLI::App& command, const std::string& name, net::HostPort& value,
                         const std::string& help);

// One value each time, so that it never takes the words after it.
CLI::Option* add_repeated(CLI::App& command, const std::string& name,
                          std::vector<std::string>& values, const std::string& help);

// --engine-key-file. `key` gets the file's one line.
void add_engine_key_file(CLI::App& command, std::string& key);

}  // namespace drover::cli
