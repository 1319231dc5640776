// The shells' scripts only pass the words to `drover __complete`, so they never grow stale.
#include <unistd.h>

#include <algorithm>
#include <array>

#include <CLI/ExtraValidators.hpp>

#include "base/async.h"
#include "base/files.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "cli/command_tree.h"
#include "cli/commands.h"
#include "cli/view_flags.h"
#include "kube/json_text.h"
#include "overview/explain.h"
#include "overview/objects.h"

namespace drover::cli {
namespace {

constexpr Duration completion_patience = 3s;

constexpr std::string_view bash_script = R"sh(_drover() {
  local line=${COMP_LINE:0:COMP_POINT} words answer each
  # shellcheck disable=SC2162  # Backslashes are meant to be read.
  read -a words <<<"$line"
  [[ $line == *[^\\]' ' ]] && words+=('')
  mapfile -t answer < <("${words[0]/#\~\//$HOME/}" __complete -- "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  if [[ ${answer[0]-} == files ]]; then
    compopt -o default
    return
  fi
  # Bash replaces only what follows the last = or :.
  local kept=${words[-1]%"$2"}
  for each in "${answer[@]:1}"; do
    each=${each%%$'\t'*}
    COMPREPLY+=("${each#"$kept"}")
  done
}
complete -F _drover drover
)sh";

constexpr std::string_view zsh_script = R"sh(#compdef drover
_drover() {
  local -a answer described
  local each
  answer=("${(@f)$(${(Q)words[1]/#\~\//$HOME/} __complete -- "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
  if [[ $answer[1] == files ]]; then
    compset -P '--*='
    _files
    return
  fi
  for each in $answer[2,-1]; do
    described+=("${${each%%$'\t'*}//:/\\:}:${each#*$'\t'}")
  done
  _describe drover described
}
if [[ $funcstack[1] == _drover ]]; then _drover "$@"; else compdef _drover drover; fi
)sh";

constexpr std::string_view fish_script = R"sh(function __drover_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    set -e words[1]
    set -l answer ($program __complete -- $words "$word" 2>/dev/null)
    if test "$answer[1]" = files
        set -l flag (string match -r -- '^--[^=]*=' "$word")
        printf '%s\n' "$flag"(__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$word"))
    else
        set -e answer[1]
        printf '%s\n' $answer
    end
end
complete -c drover -f -a '(__drover_complete)'
)sh";

// Each with what it means.
using Candidates = std::vector<std::pair<std::string, std::string>>;

// What the words before the cursor have settled.
struct Typed {
  const CLI::Option* option_named(const std::string& word) const {
    return word.starts_with('-') ? command->get_option_no_throw(word) : nullptr;
  }

  void read(const std::string& word) {
    const auto joined = word.starts_with("--") ? cut(word, "=") : std::nullopt;
    const CLI::Option* option = option_named(joined ? std::string(joined->first) : word);
    const auto commands = listed_commands(*command);
    const auto chosen = std::ranges::find(commands, word, &CLI::App::get_name);
    if (awaited != nullptr) {
      values[std::exchange(awaited, nullptr)->get_name()] = word;
    } else if (word == "--") {
      is_past_flags = true;
    } else if (option != nullptr && takes_value(*option) && !joined) {
      awaited = option;
    } else if (option != nullptr) {
      values[option->get_name()] = joined ? joined->second : "";
    } else if (chosen != commands.end()) {
      command = *chosen;
    } else if (!word.starts_with('-')) {
      ++positionals;
    }
  }

  const CLI::Option* next_positional() const {
    std::size_t skipped = 0;
    for (const CLI::Option* each : listed_options(*command)) {
      if (each->get_positional() && (skipped++ == positionals || each->get_expected_max() > 1))
        return each;
    }
    return nullptr;
  }

  std::string value(std::string_view flag) const {
    return std::string(kube::value_of(values, flag));
  }

  // The shell has not expanded it.
  std::string path(std::string_view flag) const {
    const std::string given = value(flag);
    return given.starts_with("~/") ? environment_variable("HOME").value_or("~") + given.substr(1)
                                   : given;
  }

  ViewFlags view_flags() const {
    return {.cluster = {{path("--kubeconfig"), value("--context")}, path("--dir")},
            .ns = value("--namespace"),
            .everywhere = values.contains("--all-namespaces")};
  }

  const CLI::App* command;
  const CLI::Option* awaited = nullptr;
  kube::Labels values;
  std::size_t positionals = 0;
  bool is_past_flags = false;
};

Task<Candidates> names_on(ViewFlags::View view, std::string word) {
  const auto full = cut(word, "::");
  if (full) view.reach.ns = full->first;
  view.reach.depth = overview::Reach::Depth::names;
  const auto objects = co_await overview::read_objects(view.client.get(), view.reach);
  if (!objects) co_return Candidates();
  Candidates names = overview::names_from(*objects, full ? full->second : word);
  for (auto& [name, kind] : names) name.insert(0, full ? view.reach.ns + "::" : "");
  co_return names;
}

Task<Candidates> namespaces_on(ViewFlags::View view) {
  constexpr kube::Resource namespaces{"", "v1", "Namespace", "namespaces", false};
  Candidates names;
  const auto read = [&](boost::json::array& items) {
    for (const boost::json::value& each : items)
      names.emplace_back(kube::string_at(each, "/metadata/name"), "");
  };
  const kube::PageReader reader{[&] { names.clear(); }, read};
  const kube::Scope all;
  std::ignore = co_await view.client->list(namespaces, all, reader);
  co_return names;
}

// A cluster that is slow or absent just offers nothing.
Candidates ask_cluster(const Typed& typed, bool for_namespaces, const std::string& word) {
  const Loop loop;
  auto view = typed.view_flags().open();
  if (!view) return {};
  Task<Candidates> asked =
      for_namespaces ? namespaces_on(std::move(*view)) : names_on(std::move(*view), word);
  return block_on(with_deadline(now() + completion_patience, std::move(asked)))
      .value_or(Candidates());
}

// Nothing stands for the names of files.
std::optional<Candidates> values_for(const Typed& typed, const CLI::Option& option,
                                     const std::string& word) {
  if (option.get_name() == "--namespace" || option.get_name() == "--drover-namespace")
    return ask_cluster(typed, true, word);
  if (typed.command->get_name() == "explain" && option.get_positional())
    return ask_cluster(typed, false, word);
  Candidates found;
  const std::size_t comma = option.get_delimiter() == ',' ? word.rfind(',') : std::string::npos;
  for (const std::string& choice : choices_of(option))
    found.emplace_back(word.substr(0, comma + 1) + choice, "");
  constexpr std::array path_types{"TEXT", "FILE", "FOLDER", "DIR", "PATH"};
  const std::string type = option.get_type_name();
  const bool may_be_path =
      std::ranges::any_of(path_types, [&](const char* each) { return type.starts_with(each); });
  return found.empty() && may_be_path ? std::nullopt : std::optional(std::move(found));
}

std::optional<Candidates> candidates_for(const Typed& typed, const std::string& word) {
  if (typed.is_past_flags) return std::nullopt;
  if (typed.awaited != nullptr) return values_for(typed, *typed.awaited, word);
  if (const auto joined = word.starts_with("--") ? cut(word, "=") : std::nullopt) {
    const std::string flag(joined->first);
    const CLI::Option* option = typed.option_named(flag);
    auto found =
        option != nullptr ? values_for(typed, *option, std::string(joined->second)) : Candidates();
    if (!found) return found;
    for (auto& [value, meaning] : *found) value.insert(0, flag + "=");
    return found;
  }
  Candidates found;
  if (!word.starts_with('-')) {
    for (const CLI::App* each : listed_commands(*typed.command)) {
      if (typed.positionals == 0) found.emplace_back(each->get_name(), each->get_description());
    }
    if (!found.empty()) return found;
    if (const CLI::Option* next = typed.next_positional()) return values_for(typed, *next, word);
  }
  for (const CLI::Option* each : listed_options(*typed.command)) {
    for (std::string& spelling : spellings_of(*each))
      found.emplace_back(std::move(spelling), each->get_description());
  }
  return found;
}

// Bash puts a candidate on the command line as it is, and a served name can be any text.
bool is_harmless_word(std::string_view word) {
  return std::ranges::all_of(
      word, [](char c) { return is_alphanumeric(c) || std::string_view("-_./:@+,=").contains(c); });
}

// The first line is "files" or "words". Each further one has a word, a tab and its meaning.
std::string completions_of(const CLI::App& app, std::vector<std::string> words) {
  if (!words.empty() && words.front() == "--") words.erase(words.begin());
  if (words.empty()) words.emplace_back();
  Typed typed{&app};
  for (const std::string& word : std::span(words).first(words.size() - 1)) typed.read(word);
  const std::optional<Candidates> found = candidates_for(typed, words.back());
  if (!found) return "files\n";
  std::string text = "words\n";
  for (const auto& [word, meaning] : *found) {
    if (word.starts_with(words.back()) && is_harmless_word(word))
      text += fmt::format("{}\t{}\n", word, printable(meaning));
  }
  return text;
}

}  // namespace

void add_completion_commands(CLI::App& app, Action& chosen) {
  const auto shell = std::make_shared<std::string>();
  add_command(app, chosen, "completion", "Print the script that completes commands in a shell",
              "source <(drover completion bash)",
              [shell] {
                return write_all(STDOUT_FILENO, *shell == "bash"  ? bash_script
                                                : *shell == "zsh" ? zsh_script
                                                                  : fish_script);
              })
      .add_option("SHELL", *shell, "Which shell")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));

  const auto parser = std::make_shared<const CLI::App*>();
  CLI::App& complete =
      add_command(app, chosen, "__complete", "List what the last word could become",
                  "drover __complete -- explain ch", [&app, parser] {
                    return write_all(STDOUT_FILENO, completions_of(app, (*parser)->remaining()));
                  });
  *parser = complete.group("")->prefix_command();
}

}  // namespace drover::cli
