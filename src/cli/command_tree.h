#pragma once

#include <string>
#include <vector>

#include <CLI/App.hpp>

// Reads the commands and flags back from the parser, for completion and for the reference.
namespace drover::cli {

// Those that `--help` lists.
std::vector<const CLI::App*> listed_commands(const CLI::App& app);
std::vector<const CLI::Option*> listed_options(const CLI::App& command);

// "-n", "--namespace". A positional has none.
std::vector<std::string> spellings_of(const CLI::Option& option);

bool takes_value(const CLI::Option& option);

// The only values that it takes, if there is such a list.
std::vector<std::string> choices_of(const CLI::Option& option);

}  // namespace drover::cli
