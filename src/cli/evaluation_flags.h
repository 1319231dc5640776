#pragma once

#include <cstdint>
#include <string>

#include <CLI/App.hpp>

#include "evaluation/options.h"

namespace drover::cli {

struct EvaluationFlags {
  // What the rest of the process decides.
  struct Context {
    std::string ns;
    std::string drover_image;
    std::string own_gateway;  // The URL at which it listens, if it has one.
  };

  void add_to(CLI::App& command);
  Result<> check() const;
  evaluation::Options resolve(const Context& context) const;

  evaluation::Options options;
  std::int64_t fs_group = options.settings.fs_group.value_or(-1);
};

}  // namespace drover::cli
