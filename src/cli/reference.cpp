// Prints the command tree, from which tools/reference.py writes docs/reference/flags.md.
#include <unistd.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "base/files.h"
#include "cli/command_tree.h"
#include "cli/commands.h"

namespace drover::cli {
namespace {

boost::json::object describe_option(const CLI::Option& option) {
  return {{"name", option.get_name()},
          {"spellings", boost::json::value_from(spellings_of(option))},
          {"type", takes_value(option) ? option.get_type_name() : ""},
          {"choices", boost::json::value_from(choices_of(option))},
          {"default", option.get_default_str()},
          {"required", option.get_required()},
          {"variable", option.get_envname()},
          {"group", option.get_group()},
          {"help", option.get_description()}};
}

boost::json::object describe_command(const CLI::App& command) {
  boost::json::array options;
  for (const CLI::Option* each : listed_options(command)) options.push_back(describe_option(*each));
  boost::json::array commands;
  for (const CLI::App* each : listed_commands(command)) commands.push_back(describe_command(*each));
  return {{"name", command.get_name()},
          {"summary", command.get_description()},
          {"example", command.get_footer()},
          {"options", std::move(options)},
          {"commands", std::move(commands)}};
}

}  // namespace

void add_reference_command(CLI::App& app, Action& chosen) {
  add_command(app, chosen, "__reference", "Print the commands and their flags as JSON",
              "drover __reference",
              [&app] {
                return write_all(STDOUT_FILENO,
                                 boost::json::serialize(describe_command(app)) + '\n');
              })
      .group("");
}

}  // namespace drover::cli
