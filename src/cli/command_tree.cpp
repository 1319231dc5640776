#include "cli/command_tree.h"

#include "base/text.h"

namespace drover::cli {

std::vector<const CLI::App*> listed_commands(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); });
}

std::vector<const CLI::Option*> listed_options(const CLI::App& command) {
  return command.get_options([](const CLI::Option* each) { return !each->get_group().empty(); });
}

std::vector<std::string> spellings_of(const CLI::Option& option) {
  std::vector<std::string> spellings;
  for (const std::string& name : option.get_snames()) spellings.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) spellings.push_back("--" + name);
  return spellings;
}

bool takes_value(const CLI::Option& option) { return option.get_items_expected_min() > 0; }

std::vector<std::string> choices_of(const CLI::Option& option) {
  // CLI11 tells them only in the type's name: "TEXT:{yaml,json}".
  const std::string type = option.get_type_name();
  const auto opened = cut(type, "{");
  std::vector<std::string> choices;
  if (!opened) return choices;
  for (const auto choice : split(opened->second.substr(0, opened->second.find('}')), ','))
    choices.emplace_back(choice);
  return choices;
}

}  // namespace drover::cli
