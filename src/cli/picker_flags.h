#pragma once

#include <string>

#include "cli/router.h"

namespace drover::cli {

using TlsSource = std::function<std::shared_ptr<const net::TlsContext>()>;

// Reads the certificate now, and gives `tasks` the job of reading it again.
Result<TlsSource> follow_certificate(std::shared_ptr<net::ReloadingCertificate> certificate,
                                     TaskGroup& tasks);

// The ext_proc port's flags, under llm-d's names where it has them.
struct PickerFlags {
  void add_to(CLI::App& command, RouterFlags& router);

  // `tasks` gets what follows the certificate's files.
  Result<picker::Picker*> open(Router& router, net::Listener listener, TaskGroup& tasks) const;

  picker::Options options;
  bool secure = true;
  std::string certificate_folder;
  net::TlsServerOptions tls{.http2 = true};
  bool ignore_subsets = false;
  bool emit_scores = false;
  std::string body_mode = "full-duplex";
};

}  // namespace drover::cli
