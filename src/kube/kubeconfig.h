#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/codec.h"
#include "kube/config.h"

namespace drover::kube {

// The entries of one or more kubeconfig files. Only those that a context uses are checked.
class Kubeconfig {
 public:
  // The earliest file to define an entry, or the current context, supplies all of it.
  Result<> add(std::string_view text, const std::filesystem::path& file);

  // `context` is the current one if empty. `Config::ns` is empty if the context names none.
  Result<Config> select(std::string context, const Environment& environment) const;

 private:
  struct Entry {
    json::value content;
    std::filesystem::path file;
  };
  using Entries = std::map<std::string, Entry>;

  static Result<> add_entries(Entries& known, const json::object& document, std::string_view what,
                              const std::filesystem::path& file);
  static Result<const Entry*> find(const Entries& known, std::string_view what,
                                   const std::string& name);

  Entries clusters_;
  Entries users_;
  Entries contexts_;
  std::string current_context_;
};

}  // namespace drover::kube
